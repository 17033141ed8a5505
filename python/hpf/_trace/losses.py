"""The terms of the loss. Those that hpf has stay whole, and the others are traced."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _live, _nested
from . import shapes
from .built_in import mask_of, plain
from .elements import as_float, cast, multiply
from .reductions import reduce, sum_
from .tensor import (
    Batch,
    Node,
    Traced,
    batch_axis,
    batch_size,
    elements,
    held,
    is_variable,
    lift,
    make,
    own_size,
    refuse,
    reshaped,
)

# The functions that keras/loss.c knows.
NATIVE = {
    *(f"{kind}_crossentropy" for kind in ("sparse_categorical", "categorical", "binary")),
    *(f"{kind}_focal_crossentropy" for kind in ("categorical", "binary")),
    *("mean_squared_error", "mean_absolute_error", "mean_absolute_percentage_error", "huber"),
    *("mean_squared_logarithmic_error", "log_cosh", "poisson", "cosine_similarity"),
    *("kl_divergence", "hinge", "squared_hinge", "categorical_hinge"),
}


@dataclass
class Compiled:
    """The loss of one output."""

    loss: Any
    port: int
    target: int  # among the leaves of y
    shape: tuple[int, ...]  # of one sample's target, as the loss gets it
    kind: str
    weight: float = 1.0
    name: str = "loss"
    pools: bool = False  # its code reduces over the batch, so only the mean sample weight counts


def new_holder(model: Any) -> Any:
    """Building the model's own would fix its metrics."""
    holder = _live.compiled_loss(model)
    names = getattr(holder, "_output_names", None) or getattr(holder, "output_names", None)
    return type(holder)(*_live.loss_arguments(model), output_names=names)


def compiled_losses(model: Any, outputs: Any, y: Any) -> list[Compiled]:
    """Keras pairs losses, outputs and targets by rules of its own. So it is given tensors that are
    full of their own numbers, and each loss says which it gets."""
    found: list[Compiled] = []

    def numbered(structure: Any) -> Any:
        leaves = enumerate(_nested.flatten(structure))
        filled = (
            x if x is None else np.full([1, *map(own_size, x.shape[1:])], place, np.float32)
            for place, x in leaves
        )
        return _nested.arranged(
            structure, (x if x is None else _live.to_tensor(model, x) for x in filled)
        )

    def note(loss: Any, truth: Any, guess: Any, *_: Any, **__: Any) -> Any:
        if not hasattr(truth, "shape") or not hasattr(guess, "shape"):
            raise ValueError(
                f"the loss {loss.name} takes several outputs at once, which hpf cannot"
            )
        port, target = (int(_live.to_array(x).flat[0]) for x in (guess, truth))
        kind = getattr(_nested.flatten(y)[target], "dtype", None)
        whole = _live.is_keras_2(model) and getattr(kind, "kind", "f") in "iub"
        found.append(
            Compiled(loss, port, target, tuple(truth.shape[1:]), str(kind) if whole else "float32")
        )
        return _live.to_tensor(model, np.zeros((), np.float32))

    holder, base = new_holder(model), _live.library(model).losses.Loss
    given = _nested.flatten(_live.loss_arguments(model)[0])
    with contextlib.ExitStack() as stack:
        for kind in {base, *(type(loss) for loss in given if isinstance(loss, base))}:
            stack.enter_context(_live.patched(kind, "__call__", note))
        holder(numbered(y), numbered(outputs))
    for place, each in enumerate(found):
        if _live.is_keras_2(model):
            weight = [*holder._loss_weights, None][min(each.port, len(holder._loss_weights))]
            metric = holder._per_output_metrics[each.port]
        else:
            weight, metric = holder._flat_losses[place].loss_weights, [*holder.metrics, None][place]
        each.weight = 1.0 if weight is None else weight
        each.name = "loss" if metric is None else metric.name
    return found


def native_form(each: Compiled, output: Traced) -> Any:
    """The loss as Keras would save it, or None if it has to be traced."""
    loss, function = each.loss, getattr(each.loss, "fn", None)
    own = not _live.is_library_code(function) or not all(
        _live.is_library_code(getattr(type(loss), name)) for name in ("call", "__call__")
    )
    settings = dict(getattr(loss, "_fn_kwargs", {}))
    if own or function.__name__ not in NATIVE or is_variable(each.weight):  # type: ignore[union-attr]
        return None
    if settings.get("axis", -1) not in (-1, output.ndim - 1) or output.ndim < 2:
        return None
    if any(np.ndim(value) or is_variable(value) for value in settings.values()):
        return None
    config = plain({**settings, "reduction": loss.reduction}, loss)
    return {"class_name": function.__name__, "config": config}  # type: ignore[union-attr]


def for_each_sample(node: Node) -> tuple[Node, bool]:
    """From a value that all samples share, one of each sample's own with that mean over the batch.
    A sum that only ends in the loss then needs no collective. Also whether any sum was dropped."""
    if node.op == "batch_sum":
        return make("multiply", [node.inputs[0], batch_size()], node.shape), True
    linear = {"add": 2, "subtract": 2, "multiply": 2, "divide": 1}
    count = 1 if node.op in ("affine", "sum", "reshape", "broadcast") else linear.get(node.op, 0)
    inputs, dropped = list(node.inputs), False
    for place in range(count if node.pooled else 0):
        if not (dropped and node.op == "multiply"):
            inputs[place], own = for_each_sample(inputs[place])
            dropped |= own
    if (
        node.op == "divide"
        and inputs[0].op == "multiply"
        and inputs[1] is inputs[0].inputs[1] is batch_size()
    ):
        return inputs[0].inputs[0], dropped
    return make(node.op, inputs, node.shape, node.settings) if dropped else node, dropped


def added_term(model: Any, loss: Any) -> Node:
    """What `add_loss` or a regularizer gave, as a value for each sample."""
    x = as_float(loss)
    if _live.is_keras_2(model) and (batch_axis(x.shape) is not None or elements(x.shape) > 1):
        refuse("Keras 2's add_loss needs one number, such as the mean over the batch")
    return reshaped(for_each_sample(sum_(x).node)[0], ())


def given_loss(inputs: Sequence[Node], port: int = -1, **settings: Any) -> Node:
    settings = {"function": "given", "port": port, "weight": 1, **settings}
    return make("loss", inputs, inputs[0].shape, settings, tag=object())


def call_loss(loss: Any, truth: Traced, guess: Traced) -> Any:
    if not _live.is_library_code(type(loss).__call__):
        return loss(truth, guess)
    if _live.is_keras_2(loss) and hasattr(loss, "fn") and _live.is_library_code(type(loss).call):
        if abs(truth.ndim - guess.ndim) == 1:  # as its squeeze_or_expand_dimensions does
            rank = min(truth.ndim, guess.ndim)
            truth, guess = (shapes.squeeze(x, -1) if x.ndim > rank else x for x in (truth, guess))
        return loss.fn(truth, guess, **loss._fn_kwargs)
    return loss.call(truth, guess)


def traced_loss(each: Compiled, output: Traced, weighted: bool) -> tuple[Node, bool]:
    """Also whether it can take sample weights."""
    settings = {"port": each.port, "shape": each.shape}
    truth = Traced(make("target", [], each.shape, settings), [Batch(), *each.shape], each.kind)
    values = lift(call_loss(each.loss, truth, cast(output, "float32")))
    masks = [mask for mask in (mask_of(output), mask_of(values)) if mask is not None]
    sums = each.loss.reduction in ("sum", "none", None)
    weight = {"weight": 1 if is_variable(each.weight) else float(each.weight)}
    values = multiply(values, each.weight) if is_variable(each.weight) else values
    own_call = not _live.is_library_code(type(each.loss).__call__)
    if own_call and weighted:
        refuse("a loss with a `__call__` of its own cannot take sample weights")
    each.pools = batch_axis(values.shape) is None
    if each.pools and weighted and (sums or each.loss.reduction == "mean_with_sample_weight"):
        refuse("a loss that reduces over the batch takes sample weights only with a plain mean")
    if each.pools:
        node = reduce(values, "sum" if sums else "mean", None, False).node
        node = node if weighted else for_each_sample(node)[0]
        return given_loss([node], each.port, **weight), weighted
    if batch_axis(values.shape):
        refuse(
            f"its result has the shape {tuple(values.shape)}, whose first axis is not the batch's"
        )
    mask = [held(masks[0] if len(masks) == 1 else masks[0] & masks[1])] if masks else []
    by_weights = each.loss.reduction == "mean_with_sample_weight"
    return given_loss(
        [held(values), *mask], each.port, sums=sums, by_weights=by_weights, **weight
    ), not own_call


def as_penalties(node: Node, scale: float = 1.0) -> list[tuple[Any, str, float]] | None:
    """Each variable with "l1" or "l2" and a factor, if the sum of its values is only such terms."""
    parameters = node.settings.get("parameters", [])
    norm = {"abs": "l1", "square": "l2"}.get(node.settings.get("function", ""))
    norm = "l2" if node.settings.get("function") == "power" and parameters == [2, 1] else norm
    if norm and node.inputs[0].op == "parameter":
        return [(node.inputs[0].variables[0], norm, scale)]
    if node.op == "affine" and not parameters[1]:
        return as_penalties(node.inputs[0], scale * parameters[0])
    if node.op in ("sum", "reshape"):
        return as_penalties(node.inputs[0], scale * node.settings.get("scale", 1))
    if node.op == "add" and all(each.shape == node.shape for each in node.inputs):
        first, second = (as_penalties(each, scale) for each in node.inputs)
        return first + second if first and second else None
    return None
