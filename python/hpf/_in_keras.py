"""Validation by Keras itself, for a model that infers on larger images than it trains on."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from ._live import substituted
from ._metrics import Logs
from ._nested import map_leaves
from ._passes import Runner
from ._sources import KERAS_BATCH, Source, Streamed


def can_read(source: Source) -> bool:
    return isinstance(source, Streamed) or source.samples is not None


def batches_of(source: Source) -> Iterator[Any]:
    if isinstance(source, Streamed):
        source.stream.restart()
        yield from source.stream.epoch()
        source.stream.end_epoch()
    elif source.samples is not None:
        size = source.batch or KERAS_BATCH
        for first in range(0, source.size, size):
            yield map_leaves(itemgetter(slice(first, first + size)), tuple(source.samples))


def score(runner: Runner, source: Source) -> Logs:
    """In the place of `runner.score`."""
    model, call, hooks = runner.job.model, runner.job.values.call, runner.callbacks
    assert runner.scores
    runner.job.values.refresh()
    model.stop_evaluating = False
    call(hooks.on_test_begin)
    runner.scores.reset()
    logs: Logs = {}
    for step, batch in enumerate(batches_of(source)):
        call(hooks.on_test_batch_begin, step)
        # Recent versions reset the metrics for each batch, and the logs must cover all so far.
        with substituted(model, reset_metrics=lambda: None):
            logs = model.test_on_batch(*batch, return_dict=True)
        call(hooks.on_test_batch_end, step, logs)
        if model.stop_evaluating:
            break
    sums = {"loss": logs.get("loss"), "correct": logs.get("accuracy", 0)}
    runner.scores.add_sums({**sums, "samples": 1, "judged": "accuracy" in logs})
    call(hooks.on_test_end, logs)
    return logs
