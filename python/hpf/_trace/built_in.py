"""A call of a built-in layer as one node, with the config from which C lowers it."""

from __future__ import annotations

import contextlib
import inspect
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _live, _nested
from . import shapes
from .calls import signature
from .elements import by_phase
from .hooks import recording_into
from .tensor import (
    Batch,
    Node,
    Traced,
    batch_axis,
    current,
    kind_of,
    lift,
    make,
    own_size,
    refuse,
    reshaped,
)

NOISES = ("Dropout", "Noise", "Random")
ONLY_CODE = ("Layer", "Model", "Lambda", "TFOpLambda")
OTHER_NAMES = {"SyncBatchNormalization": "BatchNormalization"}
# What a subclass may have of its own, and still compute what its base does.
HARMLESS_METHODS = {"__init__", "__new__", "get_config", "from_config", "build", "call"}
HARMLESS_METHODS |= {"compute_mask", "compute_output_shape", "compute_output_spec"}
SPLIT_ACTIVATIONS = ("Dense", "Conv1D", "Conv2D", "Conv3D", "Transpose", "Activation")
RESULTS: dict[str, list[tuple[tuple[int, ...], str]]] = {}  # of calls, kept for later traces


@dataclass
class LayerCall:
    layer: Any
    step: dict[str, Any]  # as keras/trace.h has it, without the inputs
    masked: list[bool]  # for each tensor, whether a mask is among the node's last inputs
    takes_training: bool
    trains: bool = False  # it gets training=True in a training step
    always: bool = False  # and at inference


def library_class(layer: Any) -> Any:
    return next(base for base in type(layer).__mro__ if _live.is_library_code(base))


def class_name(kind: type) -> str:
    return OTHER_NAMES.get(kind.__name__, kind.__name__)


def is_noisy(layer: Any) -> bool:
    return any(word in type(part).__name__ for part in _live.parts(layer) for word in NOISES)


def depends_on_phase(layer: Any) -> bool:
    rates = ("rate", "stddev", "dropout", "recurrent_dropout")
    return any(
        type(part).__name__.startswith("Random")
        or ("BatchNorm" in type(part).__name__ and part.trainable)
        or any(getattr(part, name, 0) for name in rates)
        for part in _live.parts(layer)
    )


def own_methods(layer: Any) -> set[str]:
    """Those of its library's class that something else stands in for."""
    base = library_class(layer)
    owners = [layer, *type(layer).__mro__[: type(layer).__mro__.index(base)]]
    return {
        name
        for owner in owners
        for name, code in vars(owner).items()
        if inspect.isroutine(code) or isinstance(code, property)
        if hasattr(base, name) and not _live.is_library_code(code)
    }


def is_plain_activation(code: Any) -> bool:
    """Keras saves a function by its name, so only a library's are what their names say."""
    plain = "activations" in getattr(code, "__module__", "") and inspect.isroutine(code)
    name = getattr(code, "__name__", "")
    plain |= name in ("relu", "tanh", "sigmoid", "selu", "softplus")
    return code is None or name in current().replaced or (plain and _live.is_library_code(code))


def is_built_in(layer: Any, outermost: bool = True) -> bool:
    """Whether its config says all that it computes, apart from an activation that comes last."""
    kind = library_class(layer)
    if own_methods(layer) - HARMLESS_METHODS or getattr(layer, "lora_enabled", False):
        return False
    if (
        kind.__name__ in ONLY_CODE
        or not outermost
        and (kind is not type(layer) or own_methods(layer))
    ):
        return False
    activation = getattr(layer, "activation", None)
    last = outermost and kind.__name__.endswith(SPLIT_ACTIVATIONS)
    activations = [getattr(layer, "recurrent_activation", None), None if last else activation]
    inner = [part for part in layer._flatten_layers(False, False) if part is not activation]
    return all(map(is_plain_activation, activations)) and all(is_built_in(x, False) for x in inner)


def plain(value: Any, model: Any) -> Any:
    """As JSON that C can read."""
    if isinstance(value, Mapping):
        return {str(key): plain(item, model) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, model) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else math.copysign(1e300, value)
    if value is None or isinstance(value, (str, int)):
        return value
    if hasattr(value, "__array__"):
        return plain(_live.to_array(value).tolist(), model)
    if hasattr(value, "as_list"):
        return value.as_list()
    return plain(_live.library(model).utils.serialize_keras_object(value), model)


def is_left_out(name: str, value: Any, outermost: bool) -> bool:
    """Variables say their own rules, and Keras may not even be able to save those."""
    if name.endswith("_initializer"):
        return not _live.is_library_code(value) or np.ndim(getattr(value, "value", 0)) > 0
    return name.endswith(("_regularizer", "_constraint")) and (outermost or "activity" not in name)


def config_of(layer: Any) -> dict[str, Any]:
    with recording_into(None), contextlib.ExitStack() as stack:
        for part in _live.parts(layer):
            names = [name for name, x in vars(part).items() if is_left_out(name, x, part is layer)]
            stack.enter_context(_live.substituted(part, **dict.fromkeys(names)))
        config: dict[str, Any] = plain(library_class(layer).get_config(layer), layer)
    if library_class(layer).__name__.startswith("Sync"):
        config["synchronized"] = True
    if hasattr(layer, "_dropout_layer"):
        config["dropout"] = layer._dropout_layer.rate
    return config


def named_arguments(call: Any, layer: Any, arguments: Any, keywords: Any) -> dict[str, Any]:
    bound = signature(call).bind(layer, *arguments, **keywords)
    bound.apply_defaults()
    named = dict(list(bound.arguments.items())[1:])
    named.pop("args", None)
    named.update(named.pop("kwargs", {}))
    return named


def is_tensor(value: Any) -> bool:
    return isinstance(value, Traced) or hasattr(value, "dtype") and hasattr(value, "shape")


def is_mask(name: str) -> bool:
    return name in ("mask", "query_mask", "value_mask", "key_mask")


def mask_of(x: Any) -> Any:
    return getattr(x, "_keras_mask", None)


def zeros_for(x: Any, model: Any) -> Any:
    if not is_tensor(x):
        return x
    kind = x.kind if isinstance(x, Traced) else kind_of(x.dtype)
    return _live.to_tensor(
        model, np.zeros([own_size(size) for size in x.shape], kind.replace("bfloat16", "float32"))
    )


def symbol_for(x: Any, model: Any) -> Any:
    if not is_tensor(x):
        return x
    kind = x.kind if isinstance(x, Traced) else kind_of(x.dtype)
    return _live.library(model).KerasTensor(list(map(own_size, x.shape)), kind)


def probe(layer: Any, call: Any, named: dict[str, Any]) -> list[tuple[tuple[int, ...], str]]:
    """The shapes and dtypes of a call's results for one sample."""
    named = {name: None if is_mask(name) else value for name, value in named.items()}
    named.update({"training": False} if "training" in named else {})
    computes = _live.is_keras_2(layer) or library_class(layer) is not type(layer)
    with recording_into(None):
        given = _nested.mapped(lambda x: (zeros_for if computes else symbol_for)(x, layer), named)
        first = given.pop(next(iter(given)))
        if computes and getattr(layer, "data_format", "") == "channels_first":  # not on a CPU
            return [(tuple(layer.compute_output_shape(first.shape)), layer.compute_dtype)]
        result = (
            call(layer, first, **given) if computes else layer.compute_output_spec(first, **given)
        )
    return [(tuple(map(int, x.shape)), kind_of(x.dtype)) for x in _nested.flatten(result)]


@dataclass
class Operands:
    """The tensors of a call, each with its keyword and its mask, and the other arguments."""

    tensors: list[Traced] = field(default_factory=list)
    keywords: list[str | None] = field(default_factory=list)
    masks: list[Any] = field(default_factory=list)
    others: dict[str, Any] = field(default_factory=dict)


def operands_of(layer: Any, named: dict[str, Any]) -> Operands:
    found = Operands()
    attends = library_class(layer).__name__ == "MultiHeadAttention"
    named = {**named, **causal_form(named)}
    for place, (name, value) in enumerate(named.items()):
        tensors = [x for x in _nested.flatten(value) if is_tensor(x)]
        if is_mask(name) or name == "training" or value is None:
            continue
        if not tensors:
            found.others[name] = plain(value, layer)
        masks = _nested.flatten(
            named.get("mask" if place == 0 and "mask" in named else f"{name}_mask")
        )
        if attends and name != "attention_mask" and (name == "query" or _live.is_keras_2(layer)):
            masks = [mask_of(value)]
        for x, mask in zip(tensors, [*masks, *[None] * len(tensors)]):
            found.tensors.append(lift(x))
            found.keywords.append(name if place else None)
            found.masks.append(None if mask is None else lift(mask))
    return found


def causal_form(named: dict[str, Any]) -> dict[str, Any]:
    """The kernels skip what a causal mask hides, if they know it for one."""
    if named.get("attention_mask") is None:
        return {}
    mask = lift(named["attention_mask"])
    square = mask.ndim > 1 and mask.shape[-1] == mask.shape[-2] != 1
    if square and mask.node.op == "constant" and "use_causal_mask" in named:
        shown = mask.node.payload.reshape(-1, *mask.shape[-2:]) != 0
        if (shown == np.tri(mask.shape[-1])).all():
            return {"attention_mask": None, "use_causal_mask": True}
    return {"attention_mask": shapes.expand_dims(mask, 0) if mask.ndim == 2 else mask}


def with_rows(x: Traced, rows: Any) -> Node:
    """A layer takes the first axis for the batch's. Several rows of a sample become steps."""
    if batch_axis(x.shape) not in (None, 0) or not x.ndim:
        refuse(f"it gets a tensor of shape {tuple(x.shape)}, whose first axis is not the batch's")
    x = shapes.broadcast_to(x, [rows, *x.shape[1:]])
    return reshaped(x.node, [own_size(size) for size in x.shape[own_size(rows) == 1 :]])


def node_for(call: LayerCall, inputs: list[Node], training: bool) -> Node:
    """Twins keep their order, so that none comes to depend on itself."""
    recording = current()
    key = (
        json.dumps(call.step),
        *map(id, call.layer.weights),
        *call.masked,
        *(x.shape for x in inputs),
    )
    twins: list[tuple[int, Node]] = recording.twins.setdefault(key, [])
    while recording.training and twins:
        place, node = twins.pop(0)
        if place > recording.calls:
            if node.payload.always and not training and depends_on_phase(call.layer):
                refuse("it gets training=True at inference, and not in training")
            recording.calls, node.payload.trains = place, training
            node.inputs = [by_phase(*pair) for pair in zip(inputs, node.inputs)]
            return node
    call.trains, call.always = training, training and not recording.training
    node = Node("layer", inputs, (), {}, recording.layers[-1], tuple(call.layer.weights), call)
    if not recording.training:
        recording.calls += 1
        twins.append((recording.calls, node))
    return node


def record(layer: Any, call: Any, named: dict[str, Any], description: dict[str, Any]) -> Any:
    found = operands_of(layer, named)
    firsts = [x.shape[0] for x in found.tensors if x.ndim]
    rows = next((size for size in firsts if isinstance(size, Batch)), firsts[0] if firsts else 1)
    masks = [mask for mask in found.masks if mask is not None]
    inputs = [with_rows(x, rows) for x in found.tensors + masks]
    steps = own_size(rows) > 1
    if steps and description["class_name"] == "BatchNormalization":  # all rows share the statistics
        axis = _nested.flatten(layer.axis)[0] % found.tensors[0].ndim
        steps, description["config"]["axis"] = False, axis + 1
    step = {"steps": steps, "arguments": found.others, "keywords": found.keywords}
    given = [(list(map(own_size, x.shape)), x.kind) for x in found.tensors]
    key = json.dumps([str(type(layer)), {**description["config"], "name": ""}, step, given])
    if key not in RESULTS or "registered_name" in description:  # a stand-in's config says little
        RESULTS[key] = probe(layer, call, named)
    results, step["layer"] = RESULTS[key], description
    step["elements"] = [math.prod(shape) for shape, _ in results]
    masked = [mask is not None for mask in found.masks]
    node = node_for(
        LayerCall(layer, step, masked, "training" in named), inputs, bool(named.get("training"))
    )
    node.unbatched = not isinstance(rows, Batch)
    tensors = [
        Traced(
            make("result", [node], shape[shape[0] == 1 :], {"place": place}),
            [rows, *shape[1:]],
            kind,
        )
        for place, (shape, kind) in enumerate(results)
    ]
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def same_tensors(x: Traced) -> list[Traced]:
    """Those that share a mask in Keras, since outside training a dropout returns its input."""
    found: list[Traced] = vars(x).setdefault("same_tensors", [x])
    return found


def record_built_in(layer: Any, call: Any, named: dict[str, Any]) -> Any:
    """A last activation is traced if it is the user's, or if a loss may want the logits."""
    name, activation = class_name(library_class(layer)), getattr(layer, "activation", None)
    last = getattr(activation, "__name__", "") in ("softmax", "sigmoid")
    last &= getattr(layer, "data_format", "") != "channels_first"
    apart = name.endswith(SPLIT_ACTIVATIONS) and (last or not is_plain_activation(activation))
    if apart and name == "Activation":
        return layer.activation(lift(next(iter(named.values()))))
    linear = {"activation": _live.library(layer).activations.linear} if apart else {}
    with _live.substituted(layer, **linear):
        path = current().layers[-1][0]
        description = {"class_name": name, "name": path, "config": config_of(layer)}
        result = record(layer, call, named, description)
    if ("Dropout" in name or name == "GaussianNoise") and not named.get("training"):
        vars(result)["same_tensors"] = same_tensors(lift(named["inputs"]))
        same_tensors(result).append(result)
    if name == "MultiHeadAttention" and not _live.is_keras_2(layer):  # it takes the masks off
        mask = mask_of(named["query"])
        for role in ("query", "value", "key"):
            if isinstance(named[role], Traced):
                for x in same_tensors(named[role]):
                    vars(x)["_keras_mask"] = None
        _nested.flatten(result)[0]._keras_mask = mask
    return layer.activation(result) if apart else result
