"""One call's model on its ranks: planning, starting, moving values, and every way to end."""

from __future__ import annotations

import contextlib
import errno
import itertools
import math
import os
import shutil
import signal
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _commands, _live, _model, _samples, _sources
from ._commands import Error, given, options
from ._ranks import Answer, Ranks, Stopped
from ._samples import Samples
from ._settings import Settings
from ._setup import Setup
from ._sources import KERAS_BATCH, Source, Stored, Streamed
from ._sweeper import Sweeper
from ._values import Values

STOPPED_VALUES = "stopped.hpf"
GUESSED_STEPS = 20_000  # of data that does not tell its length


@contextlib.contextmanager
def writing_in(folder: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES):
            raise
        raise Error(
            f"cannot copy the model and data into {folder}: {error}; "
            "pass a folder with room as workdir"
        ) from error


def check_model(model: Any) -> None:
    _commands.refuse_launched()
    _commands.find("hpf-run")
    _live.require_model(model)


class Job:
    """`use` is "fit", "evaluate" or "predict". Enter it, and then call `start`."""

    def __init__(self, model: Any, use: str, settings: Settings, verbose: bool) -> None:
        self.model, self.use, self.settings, self.verbose = model, use, settings, verbose
        self.names = itertools.count()
        self.ranks: Ranks = None  # type: ignore[assignment]
        self.values: Values = None  # type: ignore[assignment]
        self.report: Answer = {}
        self.words = [] if use == "predict" else ["--metrics=none"]  # Keras has its own
        self.first: Answer = {"stopped_values": STOPPED_VALUES}  # the order that begins a run
        self.sources: list[Source] = []

    def __enter__(self) -> Job:
        parent = self.settings.scratch_parent()
        with writing_in(parent or tempfile.gettempdir()):
            self.folder = Path(tempfile.mkdtemp(prefix="hpf-", dir=parent))
        self.sweeper = Sweeper(self.folder)
        self.plans = os.path.abspath(self.settings.database or self.folder / "plan.db")
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self.sweeper.dismiss)
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            for source in self.sources:
                if isinstance(source, Streamed):
                    stack.callback(source.stream.close)
            if self.ranks:
                stack.callback(self.rescue)
                stack.callback(self.ranks.command.close)
                if kind is not None:
                    self.ranks.stop()
                    self.take_stopped_values()

    def rescue(self) -> None:
        """What training had reached, and the model lacks, must not go with the temporary folder."""
        results = [*self.folder.glob("*.checkpoints/*.ckpt"), *self.ranks.folder.glob("*.hpf")]
        if self.values.stale and results:
            kept = tempfile.mkdtemp(prefix="hpf-rescued-", dir=os.getcwd())
            for path in results:
                shutil.move(path, kept)
            warnings.warn(
                f"hpf.fit did not finish, and its weights are kept in {kept}", stacklevel=2
            )
        self.values.give_up()

    def write(self, samples: Samples, name: str = "") -> Path:
        path = self.folder / (name or f"lot-{next(self.names)}")
        with writing_in(self.folder):
            _samples.write(path, self.described, samples.parts(), samples.size)
        return path

    def add(self, source: Source) -> None:
        self.sources.append(source)
        if isinstance(source, Streamed):
            source.write = self.write
            source.stream.watch = self.values.call

    def describe(self, source: Source) -> None:
        self.example = _sources.example_of(source)
        with writing_in(self.folder):
            self.described = _model.describe(
                self.model,
                self.example,
                self.folder,
                tune_options=self.settings.tune_options,
                use=self.use,
            )
        self.setup = Setup(self.model)
        self.values = Values(self.model, self.described.lowered.variables, self.fetch_values)

    def plan_rates(self, steps: int) -> None:
        """A schedule of the user's own reaches the ranks as a table. That ends before the first
        rate that is none, since the training may not come so far."""
        self.rates_end, self.rates_go_on = math.inf, True
        if self.described.schedule is not None:
            self.described.plan_steps(steps)
            sound = (self.described.rates >= 0) & (self.described.rates < math.inf)
            if not sound.all():
                steps, self.rates_go_on = int(sound.argmin()), False
                self.described.plan_steps(max(steps, 1))
            self.rates_end = self.values.iterations + steps

    def start(self, source: Source, path: Any, epochs: int = 1) -> None:
        """After `describe`. `path` matters if that is what the source is."""
        steps = source.steps or (isinstance(source, Stored) and -(-source.size // KERAS_BATCH))
        self.plan_rates(steps * epochs or GUESSED_STEPS)
        self.add(source)
        if self.example is None:
            self.words += options(data=os.fspath(path))
        else:
            whole = source.samples if isinstance(source, Stored) else None
            data = self.write(whole or self.example, "data")
            self.words += options(data=data, no_scale=not given(self.settings.run_options, "scale"))
        may_run_out = self.rates_end < self.values.iterations + (steps * epochs or math.inf)
        self.first["streams"] = isinstance(source, Streamed) or may_run_out
        batch = source.batch if isinstance(source, Stored) else self.example and self.example.size
        scaled = given(self.settings.tune_options, "batch-per-node", "batch-per-core")
        samples = source.size if isinstance(source, Stored) else steps * (batch or 0)
        work = options(samples=samples, epochs=epochs) if samples else []
        self.tune([*work, *options(batch=batch or (None if scaled else KERAS_BATCH))], [])
        self.launch(self.settings.resume)
        source.split = next(at for at, size in enumerate(self.begun["samples"]) if size)
        if isinstance(source, Stored):
            source.batch = self.batch
            if source.size != self.begun["samples"][source.split]:
                source.size, source.samples = self.begun["samples"][source.split], None

    def tune(self, before: list[str], after: list[str]) -> None:
        words = [*self.settings.pins(), *before, *self.described.tune_words, "-o", self.plans]
        words += [*self.described.tune_options, *after]
        tuned = _commands.run("hpf-tune", words, signal.SIGTERM, self.verbose, self.folder)
        if tuned.interrupted:
            raise KeyboardInterrupt
        self.plan = tuned.report
        self.batch: int = self.plan["batch"]

    def write_values(self) -> Path:
        path = self.folder / f"values-{next(self.names)}.hpf"
        with writing_in(self.folder):
            self.described.write_values(path)
        self.values.changed = False
        return path

    def launch(self, resume: bool) -> None:
        settings = self.settings
        resumes = resume and any(Path(settings.checkpoint or "").glob("*.ckpt"))
        other = bool(given(settings.run_options, "weights")) and not self.ranks
        # The checkpoint would refuse a model that was built afresh as another start.
        weights = settings.checkpoint if resumes else self.write_values()
        words = options(
            plan=self.plan["plan_id"], resume=resume, weights=weights and os.fspath(weights)
        )
        later = options(weights=weights) if self.ranks else []
        words = [*words, *self.words, self.plans, *settings.run_options, *later]
        self.opened: dict[int, str] = {}
        folder = self.folder / f"orders-{next(self.names)}"
        folder.mkdir()
        notes = self.verbose and (self.example is None or bool(settings.checkpoint))
        self.ranks = Ranks(words, folder, notes, self.first, [self.sweeper.pipe])
        self.begun = self.ranks.answer()
        self.epochs_ended = len(self.begun["epochs"])
        self.values.sent_rate = self.begun["rate"] or self.values.planned_rate
        if resumes or other:
            self.values.take_rate(self.begun["rate"])
            self.values.note_steps(self.begun["iterations"])

    def replan(self, batch: int) -> None:
        """A larger batch than the plan's, or a step beyond its rates, takes another run."""
        self.values.refresh()
        self.end()
        ended = self.ranks.command
        self.first["streams"] = True
        self.plan_rates(max(GUESSED_STEPS, self.values.iterations))
        larger = max(batch, self.batch + self.batch // 4)
        self.tune([], options(batch=larger if batch > self.batch else self.batch))
        self.launch(bool(self.settings.checkpoint))
        ended.close()

    def send_changes(self) -> None:
        """Those that callbacks have made. Only when no answer is due."""
        values = self.values
        if values.changed:
            path = self.write_values()
            self.ranks.ask("set", path=f"../{path.name}", iterations=values.iterations)
            path.unlink()
        rate = values.read_rate()
        if rate != values.sent_rate and rate is not None:
            self.ranks.ask("rate", rate=rate if abs(rate) < float("inf") else None)
            values.sent_rate = rate

    def read_values(self, name: str) -> None:
        self.described.read_values(self.ranks.folder / name)
        (self.ranks.folder / name).unlink()

    def fetch_values(self) -> None:
        if (self.ranks.folder / STOPPED_VALUES).exists() and self.ranks.command.has_ended():
            return self.read_values(STOPPED_VALUES)
        try:
            self.ranks.ask("get", path="trained.hpf")
        except Stopped:
            return self.read_values(STOPPED_VALUES)
        return self.read_values("trained.hpf")

    def take_stopped_values(self) -> None:
        """The ranks may have taken steps that Python has not heard of."""
        if (self.ranks.folder / STOPPED_VALUES).exists() and not self.values.changed:
            self.values.stale = True
            self.values.refresh()

    def end(self, **score: object) -> None:
        self.send_changes()
        self.ranks.ask("end", **score)
        self.report = self.ranks.command.finish().report
