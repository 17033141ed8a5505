"""Keras's list of callbacks, and what it asks of a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._live import is_overridden, is_own, library

# Keras's own callbacks that do something for each batch, and whether that needs the ranks to wait.
# The ranks stop by themselves at a loss that is not finite.
PACING: dict[str, Callable[[Any], bool]] = {
    "ProgbarLogger": lambda _: False,
    "TerminateOnNaN": lambda _: False,
    "ModelCheckpoint": lambda own: own.save_freq != "epoch",
    "BackupAndRestore": lambda own: own.save_freq not in ("epoch", False),
    "TensorBoard": lambda own: (
        own.update_freq != "epoch" or own.write_steps_per_second or own._should_trace
    ),
}


def needs_each_batch(callback: Any, mode: str) -> bool:
    prefixes = [f"on_{mode}_batch", *["on_batch"] * (mode == "train")]
    hooks = [f"{prefix}_{end}" for prefix in prefixes for end in ("begin", "end")]
    if any(is_overridden(callback, hook) or hook in vars(callback) for hook in hooks):
        return True
    for base in type(callback).__mro__:
        if is_own(base) and base.__name__ != "Callback" and not vars(base).keys().isdisjoint(hooks):
            return PACING.get(base.__name__, lambda _: True)(callback)
    return False


def restores_best(callbacks: Any) -> bool:
    """Whether one, as EarlyStopping may, holds weights that it will put back."""
    return any(
        getattr(each, "restore_best_weights", False) and getattr(each, "best_weights", None)
        for each in callbacks.callbacks
    )


def make_list(model: Any, callbacks: Any, verbose: object, **settings: object) -> Any:
    """Its hooks are called in this thread. Most of a step is outside them, which is no fault."""
    kind = library(model).callbacks.CallbackList
    if not isinstance(callbacks, kind):
        shown = 1 if verbose == "auto" else verbose
        callbacks = kind(callbacks, add_progbar=bool(shown), model=model, verbose=shown, **settings)
    for flag in ("_async_train", "_async_test", "_async_predict", "_check_timing"):
        setattr(callbacks, flag, False)
    return callbacks
