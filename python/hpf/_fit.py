"""Training, with the epochs and callbacks of Keras's fit."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _callbacks, _history, _in_keras, _samples, _sources, _streams
from ._commands import Error, InputError, options
from ._history import History
from ._job import Job, check_model
from ._metrics import Logs, Scores, finite, named_values
from ._passes import Diverged, Runner
from ._ranks import Stopped
from ._settings import AnyPath, Settings
from ._sources import Reading, Source, Stored, Streamed


@dataclass
class Epochs:
    first: int
    end: int
    validation_freq: Any

    def __post_init__(self) -> None:
        for name, value in (("epochs", self.end), ("initial_epoch", self.first)):
            if not isinstance(value, numbers.Integral) or value < 0:
                raise InputError(f"{name} must be a whole number from 0, not {value!r}")
        often = self.validation_freq
        if not isinstance(often, (list, tuple, set, range)) and not (
            isinstance(often, numbers.Integral) and int(often) > 0
        ):
            raise InputError(f"validation_freq must be a count or a list of epochs, not {often!r}")

    def validates(self, epoch: int) -> bool:
        if isinstance(self.validation_freq, numbers.Integral):
            return (epoch + 1) % int(self.validation_freq) == 0
        return epoch + 1 in self.validation_freq


class Training:
    """On a job that has started."""

    def __init__(self, job: Job, train: Source, epochs: Epochs, callbacks: Any) -> None:
        self.job, self.train, self.epochs, self.callbacks = job, train, epochs, callbacks
        self.scores = Scores(job.model, job.described, job.begun["outputs"])
        self.trainer = Runner(job, "train", callbacks, self.scores)
        self.tester = Runner(job, "test", callbacks, self.scores)
        self.held_out: dict[str, Source] = {}  # by the prefix of its logs
        self.resumed = job.begun  # where a checkpoint had come to
        self.rows: list[dict[str, Any]] = list(job.begun["epochs"])
        if job.begun["most_steps"]:
            self.trainer.steps_left = job.begun["most_steps"] - job.begun["step"]

    def find_held_out(self, validation: Source | None, batch: int | None) -> None:
        """A data set's path may have its own."""
        for prefix, split in (("val_", _sources.VALIDATION), ("test_", _sources.TEST)):
            size = self.job.begun["samples"][split]
            if size:
                self.held_out[prefix] = Stored(None, batch or self.job.batch, size, split=split)
        if validation and self.job.begun["inference_refusal"]:
            raise InputError(self.job.begun["inference_refusal"])
        if isinstance(validation, Stored) and validation.samples:
            self.job.write(validation.samples, "validation")
            usual = self.job.batch if isinstance(self.train, Stored) else _sources.KERAS_BATCH
            validation.feed, validation.batch = _sources.VALIDATION_FEED, validation.batch or usual
        if validation:
            self.job.add(validation)
            self.held_out["val_"] = validation

    def note_scores(self, row: dict[str, Any], prefix: str, logs: Logs) -> None:
        """For the database, and for checkpoints."""
        split = _history.SPLITS[prefix]
        row[_history.column(split, "loss")] = finite(self.scores.loss)
        row[_history.column(split, "accuracy")] = self.scores.plain_accuracy
        row["values"] += named_values(logs, split, self.job.epochs_ended + 1)

    def run_epoch(self, epoch: int, position: int) -> Logs:
        """`position` is above zero for an epoch that a checkpoint has begun."""
        call = self.job.values.call
        self.scores.reset()
        if position:
            sums = {name: self.resumed[name] for name in ("loss", "correct", "judged")}
            self.scores.add_sums({**sums, "samples": position})
        call(self.callbacks.on_epoch_begin, epoch)
        complete = self.trainer.run(self.train, epoch, position)
        logs = self.scores.logs()
        row: dict[str, Any] = {**dict.fromkeys(_history.COLUMNS), "values": []}
        self.note_scores(row, "", logs)
        for prefix, source in self.held_out.items() if self.epochs.validates(epoch) else ():
            in_keras = self.job.described.validates_in_keras and _in_keras.can_read(source)
            scored = _in_keras.score(self.tester, source) if in_keras else self.tester.score(source)
            logs.update({prefix + name: value for name, value in scored.items()})
            self.note_scores(row, prefix, scored)
        self.job.ranks.ask("epoch", complete=complete, **row)
        self.job.epochs_ended += 1
        self.rows.append(row)
        call(self.callbacks.on_epoch_end, epoch, logs)
        return logs

    def end_diverged(self, epoch: int) -> Logs:
        """The ranks have ended, and kept no weights that are not finite. The epochs go on
        without them until a callback stops, as Keras's do with nothing left to learn."""
        with contextlib.suppress(Error):
            self.job.ranks.command.finish()
        self.job.values.give_up()
        warnings.warn(
            "the loss is not finite, so the model keeps its earlier weights", stacklevel=4
        )
        last = self.scores.logs()
        for later in range(epoch, self.epochs.end):
            if later > epoch:
                self.callbacks.on_epoch_begin(later)
            logs = dict.fromkeys(last, math.nan) if later > epoch else dict(last)
            for prefix in self.held_out if self.epochs.validates(later) else ():
                logs.update({prefix + name: math.nan for name in last})
            self.callbacks.on_epoch_end(later, logs)
            if self.job.model.stop_training:
                break
        return logs

    def first_epoch(self) -> int:
        """BackupAndRestore leaves it in the model."""
        model, first = self.job.model, self.epochs.first
        if getattr(model, "_training_state", None) is not None:
            first = int(model._maybe_load_initial_counters_from_ckpt(self.train.steps, first)[0])
        first = getattr(model, "_initial_epoch", None) or first
        return max(first, self.epochs.first + len(self.rows))

    def run(self) -> None:
        job, logs, position = self.job, None, self.resumed["position"]
        job.model.stop_training = False
        job.values.call(self.callbacks.on_train_begin)
        for epoch in range(self.first_epoch(), self.epochs.end):
            if self.trainer.steps_left <= 0:
                break
            try:
                logs, position = self.run_epoch(epoch, position), 0
            except Diverged:
                self.callbacks.on_train_end(self.end_diverged(epoch))
                return
            exhausted = isinstance(self.train, Streamed) and self.train.stream.exhausted
            if job.model.stop_training or exhausted:
                break
        job.values.refresh()
        job.values.call(self.callbacks.on_train_end, logs)
        job.end()

    def history(self, stopped: bool) -> History:
        own = getattr(self.callbacks, "_history", None)
        resumed = len(self.resumed["epochs"])
        history = _history.combine(
            self.rows, self.resumed["metrics"]["values"], own.history if own else {}
        )
        history.epoch = [*range(self.epochs.first, self.epochs.first + resumed)]
        history.epoch += getattr(own, "epoch", [])
        history.params, history.model = self.callbacks.params, self.job.model
        history.plan, history.run, history.stopped = self.job.plan, self.job.report, stopped
        return history


def find_validation(model: Any, data: Any, reading: Reading) -> Source:
    parts = data if isinstance(data, (list, tuple)) else (data,)
    alone = len(parts) == 1 and _streams.is_stream(parts[0])
    if not alone and (len(parts) not in (2, 3) or _sources.is_path(parts[0])):
        raise InputError("validation_data must be a pair (x, y), (x, y, sample_weight) or a stream")
    return _sources.find(model, *_samples.Samples(*parts), reading, "validation ")


def train_on(job: Job, training: Training) -> History:
    try:
        training.run()
    except Stopped:
        job.report = job.ranks.command.finish().report
        job.take_stopped_values()
        warnings.warn(f"hpf was stopped early, after step {job.report['steps']}", stacklevel=3)
        return training.history(stopped=True)
    return training.history(stopped=False)


def fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: bool | int | Literal["auto"] = "auto",
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool | Literal["batch"] = True,
    class_weight: Mapping[int, float] | None = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | Sequence[int] = 1,
    max_queue_size: int | None = None,
    workers: int | None = None,
    use_multiprocessing: bool | None = None,
    *,
    partitions: int | None = None,
    replicas: int | None = None,
    splits: int | None = None,
    strategy: Literal["auto", "data", "model", "hybrid"] = "auto",
    seed: int | None = None,
    norm_group: int | None = None,
    checkpoint: AnyPath | None = None,
    resume: bool = False,
    database: AnyPath | None = None,
    workdir: AnyPath | None = None,
    tune_options: Sequence[str] = (),
    run_options: Sequence[str] = (),
) -> History:
    """Do what model.fit does, in the fastest layout that hpf finds.

    The arguments before `partitions` are Keras's, and the last three of those Keras 2's. `x` may
    also be the path of a data set.

    `partitions`, `replicas`, `splits` and `strategy` limit the search. `seed` fixes shuffling and
    dropout. Batch norm takes its statistics over the whole batch, or over runs of `norm_group`
    samples. `checkpoint` is a folder, which `resume` goes on from. `database` keeps the plan and
    the run. `workdir` gets the temporary copies of the model and data. `tune_options` and
    `run_options` are further words for the two commands.

    Ctrl-C stops after the current step, leaves the weights so far in the model, and raises
    KeyboardInterrupt. An exception in a callback or a stream does likewise. Bad input raises
    InputError, as does a model that hpf would not train as Keras does. Any other failure raises
    Error.
    """
    check_model(model)
    settings = Settings(
        *(partitions, replicas, splits, strategy, database, workdir, tune_options, run_options),
        *(seed, norm_group, checkpoint, bool(resume)),
    )
    span = Epochs(initial_epoch, epochs, validation_freq)
    queue = _streams.workers_given(max_queue_size, workers, use_multiprocessing)
    held_out = validation_split if validation_data is None else 0
    if _sources.is_path(x) and validation_data is not None:
        raise InputError("a data set's path stands for y and validation_data too")
    if held_out and _streams.is_stream(x):
        raise InputError("validation_split needs arrays; pass a second stream as validation_data")
    if held_out and _sources.is_path(x):
        settings.seed = seed or 0  # it draws the samples to hold out, which must not change
    elif held_out:
        whole = _samples.gather(model, x, y, sample_weight)
        (x, y, sample_weight), validation_data = whole.split(held_out)
    seed = settings.choose_seed(model)
    reading = Reading(batch_size, steps_per_epoch, shuffle, class_weight, queue, seed)
    train = _sources.find(model, x, y, sample_weight, reading)
    reading = Reading(validation_batch_size or batch_size, validation_steps, workers=queue)
    validation = (
        None if validation_data is None else find_validation(model, validation_data, reading)
    )

    with Job(model, "fit", settings, bool(verbose)) as job:
        if isinstance(train, Streamed):
            train.stream.restart()
        job.describe(train)
        job.words += options(
            epochs=max(epochs - initial_epoch, 1),
            seed=seed,
            no_shuffle=not shuffle,
            validation_split=(_sources.is_path(x) and held_out) or None,
            class_weights=_sources.class_weights_for(x, class_weight),
            checkpoint=checkpoint and os.fspath(checkpoint),
        )
        job.start(train, x, max(epochs - initial_epoch, 1))
        hooks = _callbacks.make_list(
            model, callbacks, verbose, add_history=True, epochs=epochs, steps=train.steps
        )
        training = Training(job, train, span, hooks)
        training.find_held_out(validation, validation_batch_size)
        return train_on(job, training)
