"""A pass over some data: its lots go to the ranks ahead of their turn, and the answers to Keras's
metrics and callbacks."""

from __future__ import annotations

import bisect
import itertools
import math
import shutil
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import _callbacks
from ._commands import InputError
from ._job import Job
from ._metrics import Logs, Scores
from ._samples import PART_BYTES, Samples
from ._sources import LOT_S, Lot, Source, Streamed
from ._stream_watch import StreamWatch

LOTS_AHEAD = 3
MOST_STEPS = 4096  # of a lot
KINDS = ("values", "mask", "targets", "weights")  # as in executor/capture.h
ORDERS = {"train": "train", "test": "evaluate", "predict": "predict"}
STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}


class Diverged(Exception):
    """The loss is not finite, so the run has ended, and a callback deals with that."""


@dataclass
class Sent:
    lot: Lot
    steps: list[int]  # the samples of each, where a batch may have been divided
    outputs: str  # the name of the file for them, or empty
    sent_s: float


def leading(array: Any, shape: list[int]) -> Any:
    """Gives a mask, or sample weights, as many of the output's axes as they fill."""
    rank = next(n for n in range(len(shape) + 1) if math.prod(shape[:n]) >= array.shape[1])
    if math.prod(shape[:-1]) == array.shape[1]:
        rank = len(shape) - 1
    return array.reshape(-1, *shape[:rank])


class Runner:
    """`mode` is as in the names of Keras's hooks: "train", "test" or "predict"."""

    def __init__(self, job: Job, mode: str, callbacks: Any, scores: Scores | None) -> None:
        self.job, self.mode, self.callbacks, self.scores = job, mode, callbacks, scores
        self.waits = any(_callbacks.needs_each_batch(each, mode) for each in callbacks.callbacks)
        self.shapes = [output["shape"] for output in job.begun["outputs"]]
        self.step_s = job.plan["predicted_step_s"]
        self.steps_left: float = math.inf
        self.answered_s = 0.0  # zero until this pass has had an answer
        self.spent = ""  # the folder of a lot that the ranks have open still
        self.pending: deque[Sent] = deque()
        self.predictions: list[list[Any]] = []
        self.watch = StreamWatch(lambda: None)
        self.cut_short = False  # this pass takes no more lots

    @property
    def needs_outputs(self) -> bool:
        return self.scores is None or self.scores.needs_outputs

    @property
    def stops(self) -> bool:
        return getattr(self.job.model, STOP_FLAGS[self.mode], False)

    def most_steps(self) -> int:
        """The first batch is alone, since it shows what the metrics need."""
        unbuilt = self.scores and self.needs_outputs and self.scores.template is None
        if self.waits or unbuilt:
            return 1
        sample_bytes = 4 * sum(map(math.prod, self.shapes)) if self.needs_outputs else 1
        fitting = PART_BYTES / sample_bytes / self.job.batch
        return int(max(min(LOT_S / self.step_s, fitting, MOST_STEPS, self.steps_left), 1))

    def hook(self, name: str, *arguments: object) -> None:
        function = getattr(self.callbacks, f"on_{self.mode}_batch_{name}")
        if self.waits:
            with self.watch.paused():
                self.job.values.call(function, *arguments)
        else:
            function(*arguments)

    def sizes_for(self, lot: Lot) -> list[int]:
        """A batch that is larger than the plan's is divided, if that gives the same."""
        job = self.job
        trains = self.mode == "train"
        too_large = max(lot.sizes) > job.batch and (trains or not job.begun["separable"])
        steps = sum(len(each.sizes) for each in [lot, *(sent.lot for sent in self.pending)])
        if too_large or (trains and job.values.iterations + steps > job.rates_end):
            self.drain()
            if too_large or job.rates_go_on:
                job.replan(max(lot.sizes))
            if trains and job.values.iterations + len(lot.sizes) > job.rates_end:
                raise InputError(
                    f"the schedule's rate for step {job.rates_end} is negative or not finite"
                )
        return [
            min(job.batch, size - first)
            for size in lot.sizes
            for first in range(0, size, job.batch)
        ]

    def send(self, lot: Lot) -> None:
        job = self.job
        if self.waits:
            self.hook("begin", lot.step)
        sizes = self.sizes_for(lot)
        if not self.pending:
            if self.mode == "train":
                job.setup.refuse_changes()
            job.send_changes()
        place = dict(lot.place)
        data = place.pop("data", "")
        if data and job.opened.get(place["feed"]) != data:
            job.opened[place["feed"]], place["data"] = data, f"../{data}"
        outputs = f"outputs-{next(job.names)}" if self.needs_outputs else ""
        job.ranks.order(
            "run",
            mode=ORDERS[self.mode],
            sizes=sizes,
            outputs=outputs,
            with_targets=lot.samples is None,
            **place,
        )
        self.steps_left -= len(lot.sizes)
        self.pending.append(Sent(lot, sizes, outputs, time.monotonic()))

    def read_outputs(self, name: str, answer: dict[str, Any]) -> tuple[Any, dict[str, list[Any]]]:
        """The samples' numbers, and of each kind an array or None for each output."""
        import numpy as np

        path, count = self.job.ranks.folder / name, answer["samples"]
        arrays: dict[str, list[Any]] = {kind: [] for kind in KINDS}
        with path.open("rb") as file:
            rows = np.fromfile(file, np.int64, count)
            for kind, floats in zip(itertools.cycle(KINDS), answer["floats"]):
                array = np.fromfile(file, np.float32, count * floats).reshape(count, floats)
                shape = self.shapes[len(arrays[kind])]
                whole = floats == math.prod(shape) and kind in ("values", "targets")
                shaped = floats and (array.reshape(-1, *shape) if whole else leading(array, shape))
                arrays[kind].append(shaped if floats else None)
        path.unlink()
        return rows, arrays

    def take_outputs(self, sent: Sent, answer: dict[str, Any], sizes: list[int]) -> None:
        rows, arrays = self.read_outputs(sent.outputs, answer)
        if self.scores is None:
            self.predictions.append(arrays["values"])
        elif self.scores.needs_outputs:
            if sent.lot.samples is None:
                y, weights = (
                    each[0] if len(each) == 1 else each
                    for each in (arrays["targets"], arrays["weights"])
                )
                samples = Samples(None, y, weights)
            else:
                x = sent.lot.samples.x if self.scores.own_code else None
                samples = sent.lot.samples._replace(x=x).part(rows)
            masks = {
                port: mask != 0 for port, mask in enumerate(arrays["mask"]) if mask is not None
            }
            self.scores.add_outputs(samples, arrays["values"], masks, sizes)

    def logs(self) -> Logs:
        if self.scores:
            return self.scores.logs()
        return {"outputs": self.job.described.outputs(self.predictions[-1])} if self.waits else {}

    def receive(self) -> None:
        job, sent = self.job, self.pending.popleft()
        lot = sent.lot
        due_s = max(sent.sent_s, self.answered_s) + self.step_s * len(lot.sizes)
        # With further lots in hand the ranks do not wait for this, so there is no hurry.
        spare_s = self.step_s * sum(len(later.lot.sizes) for later in self.pending) / 8
        answer = job.ranks.answer(due_s, spare_s)
        self.answered_s = time.monotonic()
        self.step_s = max(answer["seconds"] / answer["steps"], 1e-6)
        if self.mode == "train":
            job.values.note_steps(answer["iterations"])
        if lot.is_spent:
            if self.spent:
                shutil.rmtree(job.folder / self.spent, ignore_errors=True)
            self.spent = lot.place["data"]
        done = bisect.bisect(list(itertools.accumulate(lot.sizes)), answer["samples"])
        if done:
            if self.scores:
                self.scores.add_sums(answer)
                self.scores.add_output_losses(answer["output_losses"], sent.steps, lot.sizes[:done])
            if sent.outputs:
                self.take_outputs(sent, answer, lot.sizes[:done])
            if not self.waits:
                self.hook("begin", lot.step + done - 1)
            self.hook("end", lot.step + done - 1, self.logs())
        diverged = self.mode == "train" and answer["loss"] is None
        if diverged and (self.stops or _callbacks.restores_best(self.callbacks)):
            raise Diverged
        if diverged or done < len(lot.sizes):
            job.ranks.answer()  # there is none, so this raises the reason

    def drain(self) -> None:
        while self.pending:
            self.receive()

    def offer(self, lot: Lot) -> bool:
        """Whether the pass goes on."""
        ahead = 1 if self.waits else LOTS_AHEAD
        while len(self.pending) >= ahead or (self.pending and self.job.ranks.has_answer()):
            self.receive()
        self.cut_short |= bool(self.answered_s and self.stops) or self.steps_left <= 0
        if not self.cut_short:
            self.send(lot)
        return not self.cut_short

    def finish_read(self, source: Streamed, epoch: int) -> None:
        """Runs all the batches that have been read."""
        if source.taken:
            self.offer(source.take_lot(epoch))
        self.drain()

    def watched(self, source: Streamed, epoch: int, position: int) -> Iterator[tuple[int, Samples]]:
        """The batches before a stream's exception still count."""
        batches = source.batches(position)
        while not self.cut_short:
            failure, batch = None, None
            with self.watch.reading():
                try:
                    batch = next(batches, None)
                except Exception as error:
                    failure = error
            self.job.values.end_use()
            if failure is not None:
                self.finish_read(source, epoch)
                raise failure
            if batch is None:
                return
            yield batch

    def run_stream(self, source: Streamed, epoch: int, position: int) -> None:
        """One that uses the model, as to pick hard samples, finds it trained on all before."""

        def catch_up() -> None:
            self.finish_read(source, epoch)
            self.job.values.use()

        source.stream.begin_epoch()
        self.watch = StreamWatch(catch_up)
        with self.watch.watching(self.job.model, self.job.values.variables):
            lots = source.lots(self.most_steps, epoch, self.watched(source, epoch, position))
            all(map(self.offer, lots))
            self.drain()
        source.stream.end_epoch()

    def run(self, source: Source, epoch: int = 0, position: int = 0) -> bool:
        """Whether it reached the end of the data. The next lot is read while the ranks work."""
        self.cut_short, self.answered_s = False, 0.0
        if isinstance(source, Streamed):
            self.run_stream(source, epoch, position)
        else:
            all(map(self.offer, source.lots(self.most_steps, epoch, position)))
            self.drain()
        if self.scores:
            self.scores.settle()
        return not self.cut_short

    def score(self, source: Source) -> Logs:
        """As Keras's evaluate does."""
        assert self.scores
        if isinstance(source, Streamed):
            source.stream.restart()
        self.job.model.stop_evaluating = False
        self.job.values.call(self.callbacks.on_test_begin)
        self.scores.reset()
        self.run(source)
        logs = self.scores.logs()
        self.job.values.call(self.callbacks.on_test_end, logs)
        return logs
