"""Runs the live model on one batch, and leaves its weights, seeds and metrics as they were."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import _live
from ._commands import InputError

# What stands in for every uniform and normal draw, in Keras and in hpf, while they are compared.
DRAW = 0.625
DRAWING_OPS = (
    "RandomUniform",
    "RandomStandardNormal",
    "RandomNormal",
    "RandomUniformV2",
    "RandomNormalV2",
)


@contextlib.contextmanager
def restoring(variables: Iterable[Any]) -> Iterator[list[tuple[Any, Any]]]:
    kept = [(variable, _live.to_array(variable).copy()) for variable in variables]
    try:
        yield kept
    finally:
        for variable, values in kept:
            variable.assign(values)


@contextlib.contextmanager
def untouched(model: Any) -> Iterator[None]:
    """Keeps the variables of metrics, and the seeds that some layers use even at inference."""
    weights = set(map(id, model.weights if model.built else ()))
    seeds = (
        []
        if _live.is_keras_2(model)
        else [each for each in model.variables if id(each) not in weights and "seed" in each.name]
    )
    with restoring(seeds + [variable for metric in model.metrics for variable in metric.variables]):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Keras's, about calls that are not the user's
                yield
        finally:
            model._clear_losses()


def call(model: Any, inputs: Any, arrays: Sequence[Any]) -> Any:
    tensors = [_live.to_tensor(model, array) for array in inputs.typed(arrays)]
    return model(inputs.packed(tensors), training=False)


def build(model: Any, inputs: Any) -> None:
    """As Keras's first step would. A layer that is never called stays unbuilt."""
    if all(part.built or hasattr(part, "update_state") for part in _live.parts(model)):
        return
    try:
        with untouched(model):
            call(model, inputs, inputs.sample)
    except Exception as error:  # each backend has classes of its own
        raise InputError(f"Keras cannot run the model on this data: {error}") from error


@contextlib.contextmanager
def fixed_draws(model: Any) -> Iterator[None]:
    """Only those of this thread."""
    thread = threading.get_ident()

    def fixed(original: Any, stand_in: Any) -> Any:
        def draw(*arguments: Any, **keywords: Any) -> Any:
            own = threading.get_ident() == thread
            return (stand_in if own else original)(*arguments, **keywords)

        return draw

    with contextlib.ExitStack() as stack:
        if "tensorflow.python.pywrap_tfe" in sys.modules:
            native, tf = sys.modules["tensorflow.python.pywrap_tfe"], sys.modules["tensorflow"]
            execute = native.TFE_Py_FastPathExecute

            def run(context: Any, op: str, *arguments: Any) -> Any:
                if op.removeprefix("Stateless") not in DRAWING_OPS:
                    return execute(context, op, *arguments)
                dtype = arguments[
                    [each if isinstance(each, str) else "" for each in arguments].index("dtype") + 1
                ]
                return tf.cast(tf.fill(arguments[1], DRAW), dtype)

            stack.enter_context(
                _live.patched(native, "TFE_Py_FastPathExecute", fixed(execute, run))
            )
        if not _live.is_keras_2(model):
            module = sys.modules["keras.src.backend"].random
            for name, stand_in in keras_draws(_live.library(model).ops).items():
                stack.enter_context(
                    _live.patched(module, name, fixed(getattr(module, name), stand_in))
                )
        yield


def keras_draws(ops: Any) -> dict[str, Any]:
    def normal(shape: Any, mean: Any, stddev: Any, dtype: Any, seed: Any) -> Any:
        return ops.add(ops.multiply(ops.full(shape, DRAW, dtype or "float32"), stddev), mean)

    def uniform(shape: Any, minval: Any, maxval: Any, dtype: Any, seed: Any) -> Any:
        return normal(shape, minval, maxval - minval, dtype, seed)

    def randint(shape: Any, minval: Any, maxval: Any, dtype: Any, seed: Any) -> Any:
        return ops.cast(ops.floor(uniform(shape, minval, maxval, None, seed)), dtype)

    def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
        return ops.multiply(inputs, (rate <= DRAW) / (1 - rate))

    return {each.__name__: each for each in (normal, uniform, randint, dropout)}


def idle_crops(model: Any, inputs: Any) -> list[Any]:
    """The RandomCrop layers that leave their images whole at inference, as recent versions of Keras
    3 do. There are none if the layers after them cannot take that, so that Keras has no result."""
    idle = []

    def noting(layer: Any) -> Any:
        original = layer.call

        @functools.wraps(original)
        def call(data: Any, *arguments: Any, **keywords: Any) -> Any:
            result = original(data, *arguments, **keywords)
            sides = result.shape[layer.height_axis], result.shape[layer.width_axis]
            if sides != (layer.height, layer.width):
                idle.append(layer)
            return result

        return _live.substituted(layer, call=call)

    if _live.is_keras_2(model) or not crops_of(model):
        return []
    with untouched(model), contextlib.ExitStack() as stack:
        for layer in crops_of(model):
            stack.enter_context(noting(layer))
        try:
            call(model, inputs, inputs.sample)
        except Exception:  # each backend has classes of its own
            return []
    return idle


def crops_of(model: Any) -> list[Any]:
    return [part for part in _live.parts(model) if type(part).__name__ == "RandomCrop"]


def at_inference(layer: Any) -> Any:
    """The layer's call, as hpf's check evaluates it."""
    original, signature = layer.call, inspect.signature(layer.call)

    @functools.wraps(original)
    def inferring(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.arguments["training"] = False
        result = original(*bound.args, **bound.kwargs)
        # What Keras 3 documents, which the graph of a training has to keep to.
        if type(layer).__name__ == "RandomCrop" and not _live.is_keras_2(layer):
            size, form = (layer.height, layer.width), layer.data_format
            return _live.library(layer).ops.image.resize(
                result, size, crop_to_aspect_ratio=True, data_format=form
            )
        return result

    vars(inferring)["__signature__"] = signature
    return inferring


@contextlib.contextmanager
def as_hpf_evaluates(model: Any, layers: Iterable[Any], skipped: Sequence[Any]) -> Iterator[None]:
    """`layers` are built-in ones that are called with training=True even at inference. hpf's graph
    has no crop for those that are `skipped`."""
    crops = [part for part in crops_of(model) if part not in skipped]
    with untouched(model), fixed_draws(model), contextlib.ExitStack() as stack:
        for layer in {id(each): each for each in [*layers, *crops]}.values():
            stack.enter_context(_live.substituted(layer, call=at_inference(layer)))
        yield
