"""Calls of layers. Keras's own `__call__` runs, and so decides on masks and on `training`.

The `call` of a built-in layer that hpf has becomes one node, which keeps the layer's kernels. Any
other `call` is traced.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import _live, _nested
from . import shapes
from .built_in import (
    class_name,
    is_built_in,
    is_noisy,
    library_class,
    mask_of,
    named_arguments,
    plain,
    record,
    record_built_in,
    zeros_for,
)
from .calls import from_data, has_strings, note_recipes, signature
from .hooks import recording_into
from .tensor import (
    Batch,
    Call,
    Node,
    Recording,
    Shape,
    Traced,
    batch_axis,
    current,
    is_traced,
    lift,
    make,
    refuse,
)

MERGES = {"Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"}
ALWAYS_TRACED = {"Identity", "ActivityRegularization", "ReversibleEmbedding"}


@dataclass
class ModelRecording(Recording):
    classes: Collection[str] = ()  # that C lowers
    replaced: Collection[str] = ()  # names for which the user has given a stand-in
    example: Sequence[Any] = ()  # an array for each of the model's inputs
    training: bool = False
    added_losses: list[Traced] = field(default_factory=list)
    # A call in training is the same node as its twin at inference. Each has its place in that pass.
    twins: dict[Any, list[tuple[int, Node]]] = field(default_factory=dict)
    calls: int = 0
    always_noisy: set[int] = field(default_factory=set)  # layers that draw at inference too
    results: dict[str, Any] = field(default_factory=dict)  # the first of each layer, by its path
    skipped_crops: list[Any] = field(default_factory=list)
    failed_in: tuple[str, str] | None = None

    def preprocess(self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """Leaves a call to Keras, so that its results are inputs of hpf's graph."""
        if not from_data([arguments, keywords]):
            refuse("hpf has no op for it, and it is no preprocessing, since it follows a weight")
        with recording_into(None):
            result = run_call(Call(function, arguments, keywords, 0), self.model, self.example, {})
        sources = [
            id(x.node) for x in _nested.flatten([arguments, keywords]) if isinstance(x, Traced)
        ]
        tensors = []
        for place, value in enumerate(map(_live.to_array, _nested.flatten(result))):
            if value.shape[:1] != self.example[0].shape[:1] or value.dtype.kind not in "biufOSU":
                refuse("its preprocessing does not give a dense tensor with a row for each sample")
            recipe = Call(function, arguments, keywords, place)
            tensors.append(data_tensor(value, recipe, (id(function), place, *sources)))
        return _nested.arranged(result, iter(tensors))


def data_tensor(array: Any, recipe: Any, tag: Any) -> Traced:
    kind = "string" if array.dtype.kind in "OSU" else array.dtype.name.replace("float64", "float32")
    node = make("input", [], array.shape[1:], payload=(recipe, kind), tag=tag)
    x = Traced(node, [Batch(), *array.shape[1:]], kind)
    x.recipe = recipe
    return x


def run_call(call: Call, model: Any, data: Sequence[Any], done: dict[int, Any]) -> Any:
    def value(x: Any) -> Any:
        return run_recipe(x.recipe, model, data, done) if isinstance(x, Traced) else x

    arguments, keywords = _nested.mapped(value, (call.arguments, call.keywords))
    return call.function(*arguments, **keywords)


def run_recipe(recipe: Any, model: Any, data: Sequence[Any], done: dict[int, Any]) -> Any:
    if isinstance(recipe, int):
        return _live.to_tensor(model, data[recipe])
    if id(recipe) not in done:
        done[id(recipe)] = _nested.flatten(run_call(recipe, model, data, done))[recipe.place]
    return done[id(recipe)]


def over_steps(layer: Any, named: dict[str, Any]) -> Any:
    """TimeDistributed around code of the user's own: the steps join the batch."""
    if not _live.is_keras_2(layer) and any(
        "BatchNorm" in type(part).__name__ and part.trainable for part in _live.parts(layer)
    ):
        refuse("hpf cannot give each step of a batch norm in your own code its own statistics")
    x = lift(next(iter(named.values())))
    result = layer.layer(shapes.reshape(x, [-1, *x.shape[2:]]), training=named.get("training"))
    return shapes.reshape(result, [*x.shape[:2], *result.shape[1:]])


def needs_its_code(layer: Any, name: str, named: dict[str, Any]) -> bool:
    """Where a built-in layer's own code does what its reader in C would not."""
    first = _nested.flatten(next(iter(named.values())))
    if name in MERGES:
        alike = len({(len(x.shape), x.shape[0] if len(x.shape) else 0) for x in first}) == 1
        masked = any(mask_of(x) is not None for x in first) and not _live.is_keras_2(layer)
        return masked or not alike or not isinstance(first[0].shape[0], Batch)
    if name.endswith(("Dropout", "Noise")) or "SpatialDropout" in name:
        if named.get("training") and not current().training:
            current().always_noisy.add(id(layer))
        idle = not getattr(layer, "rate", 0) and not getattr(layer, "stddev", 0)
        return (
            (idle and not _live.is_keras_2(layer))
            or id(layer) in current().always_noisy
            or batch_axis(first[0].shape) != 0
        )
    return not layer.weights and "training" not in named and not is_traced(named)


def call_of_class(kind: type, original: Any) -> Callable[..., Any]:
    def call(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if current() is None or library_class(layer) is not kind:
            return original(layer, *arguments, **keywords)
        named = named_arguments(original, layer, arguments, keywords)
        if layer in current().skipped_crops and not named.get("training"):
            return named["data"]
        if not is_built_in(layer) and kind.__name__ == "TimeDistributed":
            return over_steps(layer, named)
        if not is_built_in(layer) and hasattr(layer, "return_sequences"):
            refuse("a recurrent layer's cell and activations must be Keras's own")
        if not is_built_in(layer) or needs_its_code(layer, class_name(kind), named):
            return original(layer, *arguments, **keywords)
        return record_built_in(layer, original, named)

    vars(call).update(__signature__=signature(original), __wrapped__=original)
    return call


def is_preprocessing(layer: Any, arguments: Any) -> bool:
    if layer.trainable_weights or _live.is_model(layer) or is_noisy(layer):
        return False
    kind = library_class(layer)
    lacking = ".preprocessing." in kind.__module__ and class_name(kind) not in current().classes
    return (lacking and from_data(arguments) and is_traced(arguments)) or has_strings(arguments)


def run_preprocessing(layer: Any, arguments: Any, keywords: Any) -> Any:
    for part in _live.parts(layer):
        if getattr(part, "_output_mode", "") == "int" and not getattr(
            part, "_output_sequence_length", 1
        ):
            refuse(
                "the length of its result depends on the batch; give it an output_sequence_length"
            )
    return current().preprocess(layer, arguments, keywords)


def stand_in(layer: Any, path: str, call: Any, arguments: Any, keywords: Any) -> Any:
    """C puts the user's choice in its place."""
    with recording_into(None):
        try:
            config = plain(layer.get_config(), layer)
        except (NotImplementedError, TypeError, ValueError):
            config = {}
    description = {
        "class_name": type(layer).__name__,
        "name": path,
        "config": {**config, "name": layer.name},
    }
    description["registered_name"] = layer.name
    return record(
        layer,
        call,
        {"inputs": arguments[0] if arguments else next(iter(keywords.values()))},
        description,
    )


def build_made_in_call(layer: Any, call: Any, arguments: Any, keywords: Any) -> None:
    """For a layer that another's `call` has just made."""
    count = (
        len(layer.weights)
        if not _live.is_model(layer)
        else sum(len(x.weights) for x in layer.layers)
    )
    with recording_into(None):
        zeros = _nested.mapped(lambda x: zeros_for(x, layer), (arguments, keywords))
        call(layer, *zeros[0], **zeros[1])
    if len(layer.weights) > count:
        refuse("it gets new weights in each call; make it in `__init__` or `build`")


@contextlib.contextmanager
def within(name: str, kind: str) -> Iterator[str]:
    """The outermost is the model, whose name is no part of the paths."""
    recording = current()
    path = f"{recording.layers[-1][0]}/{name}" if len(recording.layers) > 1 else name
    recording.layers.append((path, kind))
    try:
        yield path
    except Exception:
        recording.failed_in = recording.failed_in or recording.layers[-1]
        raise
    finally:
        recording.layers.pop()


@dataclass
class Boxed:
    """A shape between two layers of Keras 2, whose models would take a tuple apart."""

    shape: Shape


def unboxed(value: Any) -> Any:
    return value.shape if isinstance(value, Boxed) else value


def any_call(original: Any) -> Callable[..., Any]:
    def call(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        recording = current()
        if recording is None or (layer is recording.model and len(recording.layers) == 1):
            return original(layer, *arguments, **keywords)
        if any(isinstance(leaf, Boxed) for leaf in _nested.flatten([arguments, keywords])):
            arguments, keywords = _nested.mapped(unboxed, (arguments, keywords))
        made_in_call, kind = not layer.built, type(layer).__name__
        with within(_live.snake_case(kind) if made_in_call else layer.name, kind) as path:
            if is_preprocessing(layer, [arguments, keywords]):
                return run_preprocessing(layer, arguments, keywords)
            if made_in_call:
                build_made_in_call(layer, original, arguments, keywords)
            if {path, layer.name, kind} & set(recording.replaced):
                return stand_in(layer, path, original, arguments, keywords)
            result = original(layer, *arguments, **keywords)
        if isinstance(result, Shape) and kind.endswith("OpLambda"):
            return Boxed(result)
        if not recording.training and not _live.is_model(layer):
            recording.results.setdefault(path, (layer, result))
        pure = not layer.trainable_weights and not is_noisy(layer) and not _live.is_model(layer)
        return (
            note_recipes(result, layer, arguments, keywords)
            if pure and "BatchNorm" not in kind
            else result
        )

    return call


def hook_layers(model: Any, classes: Collection[str], patch: Any) -> None:
    module = _live.library(model).layers
    kinds = {kind for kind in vars(module).values() if isinstance(kind, type)}
    kinds |= {library_class(part) for part in _live.parts(model)}
    calls = {kind: kind.call for kind in kinds if class_name(kind) in set(classes) - ALWAYS_TRACED}  # type: ignore[attr-defined]
    for kind, original in calls.items():
        patch(kind, "call", call_of_class(kind, original))
    patch(module.Layer, "__call__", any_call(module.Layer.__call__))
    add_loss = module.Layer.add_loss

    def note_loss(layer: Any, loss: Any, **keywords: Any) -> None:
        if current() is None:
            return add_loss(layer, loss, **keywords)  # type: ignore[no-any-return]
        terms = [each() if callable(each) else each for each in _nested.flatten(loss)]
        current().added_losses += [lift(each) for each in terms if each is not None]
        return None

    patch(module.Layer, "add_loss", note_loss)
