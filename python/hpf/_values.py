"""Keeps a model's weights and optimizer in step with those on the ranks, and moves them only for
code that uses them.

Nothing tells in advance whether a callback will. So while one runs, Python's hook for profilers
watches its calls, and the values are fetched just before the first that could reach a variable.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from . import _live
from ._live import to_numpy

# Calls through which variables can be reached unseen: a tf.function, and other threads.
UNSEEN = {
    "__call__": ("polymorphic_function",),
    "start": ("threading", "multiprocessing"),
    "submit": ("concurrent",),
}
# Calls that use them, known before they do: torch's reach them in C, and Keras's would first run
# much Python, which is slow while it is watched.
USING = {
    **dict.fromkeys(("state_dict", "load_state_dict", "_named_members"), ("torch",)),
    **dict.fromkeys(("save", "save_weights", "predict", "predict_on_batch"), ("keras",)),
}


def is_among(calls: dict[str, Any], frame: FrameType) -> bool:
    return any(place in frame.f_code.co_filename for place in calls.get(frame.f_code.co_name, ()))


def user_calls_torch(frame: FrameType, function: Any) -> bool:
    """One of its functions in C, whose arguments cannot be seen."""
    homes = (function.__module__, type(function.__self__).__module__)
    caller = frame.f_globals.get("__name__", "").partition(".")[0]
    return caller not in {*_live.LIBRARIES, "hpf"} and any(
        str(home).partition(".")[0] == "torch" for home in homes
    )


def rate_holder(optimizer: Any) -> Any:
    """A variable, a number or a schedule."""
    legacy = getattr(optimizer, "_hyper", {}).get("learning_rate")
    return getattr(optimizer, "_learning_rate", legacy)


class Values:
    """`fetch` reads the ranks' values into the model. The ranks have the variables `traced`, of
    which some may belong to no layer, such as a factor in a loss."""

    def __init__(self, model: Any, traced: Sequence[Any], fetch: Callable[[], None]) -> None:
        self.model, self.traced = model, traced
        self.optimizer = _live.optimizer(model)
        self.on_torch = _live.backend_name(model) == "torch"
        self.fetch = fetch
        self.stale = False  # the ranks have newer values
        self.changed = False  # the model has
        self.checksums: list[int] | None = None  # from when the current callback first used them
        self.iterations = self.fetched_iterations = self.read_iterations()  # the ranks'
        self.planned_rate = self.sent_rate = self.read_rate()
        self.find_variables()

    def find_variables(self) -> None:
        """The rate and the count of steps are kept up to date anyway."""
        own = getattr(self.optimizer, "variables", [])
        own = own() if callable(own) else own
        cheap = {id(rate_holder(self.optimizer)), id(getattr(self.optimizer, "iterations", None))}
        found = {id(each): each for each in [*_live.all_variables(self.model), *self.traced, *own]}
        self.variables = [each for key, each in found.items() if key not in cheap]
        self.watched = {id(getattr(each, "_value", each)) for each in self.variables}
        self.watched.update(map(id, self.variables))

    def read_iterations(self) -> int:
        return 0 if self.optimizer is None else int(to_numpy(self.optimizer.iterations))

    def read_rate(self) -> float | None:
        holder = rate_holder(self.optimizer)
        return None if holder is None or callable(holder) else float(to_numpy(holder))

    def take_rate(self, rate: float | None) -> None:
        if rate is not None and self.read_rate() not in (None, rate):
            self.optimizer.learning_rate = rate

    def take_iterations(self, iterations: int) -> None:
        self.iterations = iterations
        if self.optimizer is None:
            return
        self.optimizer.iterations.assign(iterations)
        if hasattr(self.optimizer, "_current_learning_rate") and self.read_rate() is None:
            latest = rate_holder(self.optimizer)(max(iterations - 1, 0))  # as Keras 2 shows it
            self.optimizer._current_learning_rate.assign(latest)

    def note_steps(self, iterations: int) -> None:
        self.stale = True
        self.take_iterations(iterations)

    def refresh(self) -> None:
        """A rate that was set meanwhile stays."""
        if self.stale:
            rate = self.read_rate()
            self.fetch()
            self.stale = False
            self.take_rate(rate)
            self.iterations = self.fetched_iterations = self.read_iterations()
            self.find_variables()

    def give_up(self) -> None:
        """The model keeps the values that it last had, and their count of steps."""
        if self.stale:
            self.stale = False
            self.take_iterations(self.fetched_iterations)

    def sum_up(self) -> list[int]:
        return [zlib.crc32(to_numpy(each).tobytes()) for each in self.variables]

    def use(self) -> None:
        self.refresh()
        self.checksums = self.sum_up()

    def end_use(self) -> None:
        if self.checksums is not None and self.checksums != self.sum_up():
            self.changed = True
        self.checksums = None

    def notice(self, frame: FrameType, event: str, function: object) -> None:
        if event == "call":
            arguments = map(id, frame.f_locals.values())
            uses = is_among(USING, frame) or is_among(UNSEEN, frame)
            uses = uses or not self.watched.isdisjoint(arguments)
        else:
            uses = event == "c_call" and self.on_torch and user_calls_torch(frame, function)
        if uses:
            sys.setprofile(None)
            self.use()

    def call(self, function: Callable[..., object], *arguments: object) -> None:
        """Code of the user's, which may read or change the values."""
        self.checksums = None
        profiled = sys.getprofile() is not None
        try:
            if profiled:
                self.use()
            else:
                sys.setprofile(self.notice)
            function(*arguments)
        finally:
            if not profiled:
                sys.setprofile(None)
            self.end_use()
        iterations = self.read_iterations()
        if iterations != self.iterations:
            self.refresh()
            self.take_iterations(iterations)
            self.changed = True
