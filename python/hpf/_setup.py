"""What a training was planned with. The ranks cannot follow a change to it, though Keras may."""

from __future__ import annotations

from typing import Any

from . import _live
from ._commands import InputError


def optimizer_settings(model: Any, eager: bool) -> dict[str, Any]:
    """A legacy optimizer's are variables. A compiled step reads a plain number only once."""
    optimizer = _live.optimizer(model)
    found = getattr(optimizer, "_hyper", {})
    if optimizer is not None and not found and eager:
        found = {name: each for name, each in vars(optimizer).items() if type(each) is float}
    return {
        f"the optimizer's {name}": _live.to_array(each).astype("float32")
        for name, each in found.items()
        if "learning_rate" not in name and not _live.is_schedule(each)
    }


class Setup:
    def __init__(self, model: Any) -> None:
        self.model, self.layers = model, _live.parts(model)
        self.planned = self.read(True)
        self.step_function = getattr(model, "train_function", None)
        self.has_stepped = self.step_function is not None

    def read(self, eager: bool) -> dict[str, Any]:
        model = self.model
        found = optimizer_settings(model, eager)
        found["what the model is compiled with"] = (
            _live.optimizer(model),
            _live.compiled_loss(model),
        )
        if eager:
            found["which layers are trainable"] = [layer.trainable for layer in self.layers]
        return found

    def refuse_changes(self) -> None:
        """Before a step. Keras compiles its own at the first, or when a callback asks for that."""
        anew = getattr(self.model, "train_function", None) is not self.step_function
        eager = anew or not self.has_stepped or _live.steps_eagerly(self.model)
        self.has_stepped = True
        for name, value in self.read(eager).items():
            if value != self.planned.get(name, value):
                raise InputError(
                    f"a callback has changed {name}, which hpf cannot follow within a call; "
                    "change it between two calls"
                )
