"""Evaluation and prediction, with the callbacks and results of Keras's."""

from __future__ import annotations

from typing import Any, Literal

from . import _callbacks, _sources, _streams
from ._commands import options
from ._job import Job, check_model
from ._live import inner_module, is_keras_2
from ._metrics import Logs, Scores, finite, named_values
from ._nested import join_leaves
from ._passes import Runner
from ._settings import Settings
from ._sources import Reading, Streamed

PINS = ("partitions", "replicas", "splits", "strategy")
OWN = (*PINS, "database", "workdir", "tune_options", "run_options")


def sort_keywords(function: str, keywords: dict[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """hpf's own, and Keras 2's for a Sequence."""
    queue = _streams.workers_given(
        *(keywords.pop(name, None) for name in ("max_queue_size", "workers", "use_multiprocessing"))
    )
    for name in keywords.keys() - set(OWN):
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    return Settings(**keywords), queue


def in_order(model: Any, logs: Logs) -> Any:
    if hasattr(model, "_flatten_metrics_in_order"):
        return model._flatten_metrics_in_order(logs)
    training = inner_module(model, "engine.training")
    return training.flatten_metrics_in_order(logs, model.metrics_names or list(logs))


def evaluate(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    verbose: bool | int | Literal["auto"] = "auto",
    sample_weight: Any = None,
    steps: int | None = None,
    callbacks: Any = None,
    return_dict: bool = False,
    **keywords: Any,
) -> Any:
    """Do what model.evaluate does, in the layout that hpf finds.

    `x` may also be the path of a data set. The keywords partitions, replicas, splits, strategy,
    database, workdir, tune_options and run_options are as for hpf.fit.
    """
    check_model(model)
    settings, queue = sort_keywords("evaluate", keywords)
    source = _sources.find(model, x, y, sample_weight, Reading(batch_size, steps, workers=queue))
    with Job(model, "evaluate", settings, bool(verbose)) as job:
        job.describe(source)
        job.words += options(evaluate=True)
        job.start(source, x)
        hooks = _callbacks.make_list(model, callbacks, verbose, epochs=1, steps=source.steps)
        scores = Scores(model, job.described, job.begun["outputs"])
        logs = Runner(job, "test", hooks, scores).score(source)
        values = named_values(logs, "test", 0)
        job.end(loss=finite(scores.loss), accuracy=scores.plain_accuracy, values=values)
    if return_dict:
        return logs if is_keras_2(model) else dict(sorted(logs.items()))
    return in_order(model, logs)


def predict(
    model: Any,
    x: Any,
    batch_size: int | None = None,
    verbose: bool | int | Literal["auto"] = "auto",
    steps: int | None = None,
    callbacks: Any = None,
    **keywords: Any,
) -> Any:
    """Do what model.predict does, in the layout that hpf finds.

    `x` and the keywords are as for hpf.evaluate.
    """
    check_model(model)
    settings, queue = sort_keywords("predict", keywords)
    source = _sources.find(model, x, None, None, Reading(batch_size, steps, workers=queue))
    if isinstance(source, Streamed):
        source.stream.only_inputs = True
    with Job(model, "predict", settings, bool(verbose)) as job:
        job.describe(source)
        job.words += options(predict=job.folder / "predictions.npy")
        job.start(source, x)
        hooks = _callbacks.make_list(model, callbacks, verbose, epochs=1, steps=source.steps)
        runner = Runner(job, "predict", hooks, None)
        model.stop_predicting = False
        job.values.call(hooks.on_predict_begin)
        runner.run(source)
        job.values.call(hooks.on_predict_end)
        job.end()
        return job.described.outputs(join_leaves(runner.predictions))
