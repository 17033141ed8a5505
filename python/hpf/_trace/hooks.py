"""Leads what the user's code calls to FUNCTIONS, while a model is traced.

Keras 3's functions all end in its backend's, which are replaced. TensorFlow's turn to a dispatcher
when they cannot convert an argument, and reading a variable or drawing a number is made to fail
likewise. A call with only known arguments runs as ever, and so gives a constant.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _live
from .calls import DRAWS, OPERATORS, follow
from .tensor import (
    Shape,
    Traced,
    current,
    is_traced,
    lift,
    local,
    refuse,
)

BACKEND_MODULES = ("core", "numpy", "nn", "math", "linalg", "image", "random")
TF_MODULES = {"", "math", "nn", "linalg", "random", "image", "debugging", "__operators__"}
# Keras 2's own, which look at a tensor in ways that are not worth following.
KERAS_2_FUNCTIONS = (
    "categorical_crossentropy",
    "sparse_categorical_crossentropy",
    "binary_crossentropy",
)
STATE = "it changes a variable, as a metric or a running statistic does"


def replacement(name: str, original: Any, always: bool = False) -> Any:
    """With `always`, even a call with only known arguments is traced."""

    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if current() is None or not (always or is_traced([arguments, keywords])):
            return original(*arguments, **keywords)
        result = follow(name, original, arguments, keywords)
        if result is not NotImplemented:
            return result
        try:
            if not always:  # it may be made of functions that are known
                return original(*arguments, **keywords)
        except (TypeError, ValueError, AttributeError, RuntimeError):
            pass
        refuse(f"hpf has no op for `{name}`")

    return call


def while_tracing(original: Any, other: Any) -> Any:
    return lambda *arguments, **keywords: (other if current() else original)(*arguments, **keywords)


def divert(patch: Any, owner: Any, name: str, other: Any) -> None:
    patch(owner, name, while_tracing(getattr(owner, name), other))


def ignore(*_: Any, **__: Any) -> None:
    """For what would look at a tensor's shape only to check or to remember it."""


def refuse_state(*_: Any, **__: Any) -> None:
    refuse(STATE)


def backend_replacements(modules: Sequence[Any]) -> dict[Any, Any]:
    """For each public function of the backend."""
    found = {}
    for module in modules:
        for name, function in vars(module).items():
            own = inspect.isfunction(function) and function.__module__ == module.__name__
            if own and not name.startswith(("_", "compute_")):
                draws = module.__name__.endswith(".random") and "seed" not in name
                found[function] = replacement(name, function, draws or name == "cond")
    is_tensor = modules[0].is_tensor
    return {**found, is_tensor: lambda x: isinstance(x, Traced) or is_tensor(x)}


def hook_keras_3(patch: Any) -> None:
    backend, ops = sys.modules["keras.src.backend"], sys.modules["keras.src.ops"]
    package = sys.modules[f"keras.src.backend.{backend.backend()}"]
    modules = [sys.modules[f"{package.__name__}.{part}"] for part in BACKEND_MODULES]
    replacements = backend_replacements(modules)
    for module in (backend, package, ops, *modules):
        for name, function in list(vars(module).items()):
            if inspect.isfunction(function) and function in replacements:
                patch(module, name, replacements[function])
    # Keras spells this one as a convolution with a constant kernel.
    for name in {"_extract_patches", "_extract_patches_2d"} & set(vars(ops.image)):
        patch(ops.image, name, replacement("extract_patches", getattr(ops.image, name)))
    if hasattr(package.core, "CustomGradientFunction"):  # torch would pass the tensors through
        gradient = package.core.CustomGradientFunction
        divert(patch, gradient, "apply", lambda *_, **__: refuse("it has a gradient of its own"))
    variable = backend.Variable
    patch(variable, "value", property(while_tracing(variable.value.fget, lift)))
    divert(patch, variable, "assign", refuse_state)
    if hasattr(variable, "__tf_tensor__"):
        divert(patch, variable, "__tf_tensor__", Traced.__tf_tensor__)


def tf_name(function: Any) -> str | None:
    function = inspect.unwrap(function)
    for name in getattr(function, "_tf_api_names", ()) or getattr(function, "_tf_api_names_v1", ()):
        module, _, last = name.rpartition(".")
        return f"tf.{last}" if module in TF_MODULES else f"tf.{name}"
    return None


class Dispatcher:
    """TensorFlow asks it about each function that cannot convert an argument, innermost first."""

    def __init__(self, unsupported: Any) -> None:
        self.unsupported = unsupported

    def handle(self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        name = tf_name(function) if current() else None
        if name and (name[3:] in DRAWS or is_traced([arguments, keywords])):
            result = follow(name, function, arguments, keywords)
            if result is not NotImplemented:
                current().reason = ""
                return result
        if name:
            current().reason = f"hpf has no op for `{name}`"
        return self.unsupported


def guarded(execute: Any, fallback: Any) -> Any:
    """TensorFlow's way to run any op at once."""

    def run(context: Any, op: str, *arguments: Any) -> Any:
        if current():
            if op.startswith(("Assign", "ResourceScatter")):
                refuse(STATE)
            if op in ("ReadVariableOp", "ResourceGather") or "Random" in op or "Truncated" in op:
                raise TypeError(f"{op} cannot run while the model is traced")
            if is_traced(arguments):
                raise fallback()
        return execute(context, op, *arguments)

    return run


def on_variable(name: str) -> Any:
    return lambda variable, *others: getattr(lift(variable), name)(*others)


def hook_tensorflow(patch: Any, stack: contextlib.ExitStack) -> None:
    tf = sys.modules["tensorflow"]
    dispatch, native, core, variables = (
        sys.modules[f"tensorflow.python.{name}"]
        for name in ("util.dispatch", "pywrap_tfe", "eager.core", "ops.resource_variable_ops")
    )
    dispatcher = Dispatcher(dispatch.OpDispatcher.NOT_SUPPORTED)
    patch(dispatch, "_GLOBAL_DISPATCHERS", [dispatcher, *dispatch._GLOBAL_DISPATCHERS])
    execute = guarded(native.TFE_Py_FastPathExecute, core._FallbackException)
    patch(native, "TFE_Py_FastPathExecute", execute)
    for name in (*OPERATORS, "numpy"):
        if hasattr(variables.ResourceVariable, name):
            divert(patch, variables.ResourceVariable, name, on_variable(name))
    divert(patch, tf.__internal__.autograph, "tf_convert", lambda code, *_, **__: code)
    stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
    tf.config.run_functions_eagerly(True)


def hook_keras_2(patch: Any, model: Any) -> None:
    keras, backend = _live.library(model), _live.inner_module(model, "backend")
    for module in (backend, keras.backend):
        for name in KERAS_2_FUNCTIONS:
            patch(module, name, replacement(name, getattr(module, name)))
    divert(patch, backend, "int_shape", lambda x: tuple(Shape(x.shape).as_list()))
    divert(patch, backend, "is_keras_tensor", lambda x: False)
    divert(patch, keras.layers.Layer, "_set_save_spec", ignore)
    divert(patch, keras.layers.Layer, "add_metric", refuse_state)
    divert(patch, keras.Model, "_set_save_spec", ignore)
    divert(patch, keras.Sequential, "_build_graph_network_for_inferred_shape", ignore)


@contextlib.contextmanager
def installed(model: Any) -> Iterator[Callable[[Any, str, Any], None]]:
    """Yields a function that replaces further attributes until the end."""
    with contextlib.ExitStack() as stack:

        def patch(owner: Any, name: str, value: Any) -> None:
            stack.enter_context(_live.patched(owner, name, value))

        if "tensorflow.python.util.dispatch" in sys.modules:
            hook_tensorflow(patch, stack)
        folder = "engine" if _live.is_keras_2(model) else "layers"
        specs = _live.inner_module(model, f"{folder}.input_spec")
        divert(patch, specs, "assert_input_compatibility", ignore)
        if _live.is_keras_2(model):
            hook_keras_2(patch, model)
        else:
            hook_keras_3(patch)
        yield patch


@contextlib.contextmanager
def recording_into(recording: Any) -> Iterator[None]:
    """With None, Keras computes as ever."""
    before, local.recording = local.recording, recording
    try:
        yield
    finally:
        local.recording = before
