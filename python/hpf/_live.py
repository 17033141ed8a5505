"""The objects that Keras's fit would use, in Keras 3 and Keras 2. Nothing here changes them."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
from collections.abc import Collection, Iterator
from typing import Any

from ._commands import InputError
from ._nested import flatten

PACKAGES = ("keras", "tf_keras")
LIBRARIES = {*PACKAGES, "tensorflow", "jax", "jaxlib", "torch"}


@functools.cache
def package_of(kind: type) -> Any:
    names = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    return importlib.import_module(next((n for n in names if n in PACKAGES), "builtins"))


def library(thing: Any) -> Any:
    """The Keras that a layer, loss or optimizer comes from."""
    return package_of(type(thing))  # type: ignore[arg-type]


def is_keras_2(thing: Any) -> bool:
    return hasattr(library(thing), "backend") and not hasattr(library(thing), "ops")


def backend_name(thing: Any) -> str:
    return str(library(thing).backend.backend())


def steps_eagerly(model: Any) -> bool:
    return bool(model.run_eagerly) or backend_name(model) == "torch"


def steps_in_graphs(model: Any) -> bool:
    """Those of TensorFlow."""
    if backend_name(model) != "tensorflow" or model.run_eagerly:
        return False
    return not importlib.import_module("tensorflow").config.functions_run_eagerly()


def inner_module(thing: Any, name: str) -> Any:
    """Before 2.13, Keras 2 had no folder src."""
    package = library(thing)
    return importlib.import_module(f"{getattr(package, 'src', package).__name__}.{name}")


def is_library_code(code: Any) -> bool:
    """For a function, class or object, and whatever it wraps."""
    if isinstance(code, functools.partial):
        return is_library_code(code.func)
    if isinstance(code, property):
        return is_library_code(code.fget)
    # functools.wraps copies a function's __module__, but not its globals.
    module = getattr(code, "__globals__", {}).get("__name__") or getattr(code, "__module__", "")
    wrapped = getattr(code, "__wrapped__", None)
    if str(module).startswith("hpf.") and wrapped is not None:
        return is_library_code(wrapped)
    return str(module).split(".")[0] in LIBRARIES and (wrapped is None or is_library_code(wrapped))


def is_own(thing: object) -> bool:
    """Whether Keras itself defines this class or function."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] in PACKAGES


def is_overridden(thing: object, method: str) -> bool:
    return hasattr(thing, method) and not is_own(getattr(thing, method))


def source_of(code: Any) -> str:
    """ " at FILE:LINE", where that is known."""
    code = getattr(code, "fget", code)
    function = code if inspect.isroutine(code) else type(code).__call__
    found = getattr(inspect.unwrap(function), "__code__", None)
    return f" at {found.co_filename}:{found.co_firstlineno}" if found else ""


def own_methods(owner: Any, names: Collection[str], role: str) -> Iterator[str]:
    for name in names:
        method = inspect.getattr_static(owner, name, None)
        if method is not None and not is_library_code(method):
            yield f"{role} has a {name} of your own{source_of(method)}"


def is_model(layer: Any) -> bool:
    return hasattr(layer, "load_weights")


def require_model(model: Any) -> None:
    if not is_model(model):
        raise InputError(f"the model must be a Keras model, not {type(model).__name__}")


def to_array(value: Any) -> Any:
    """From a tensor or a variable of any backend."""
    import numpy as np

    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def to_numpy(tensor: Any) -> Any:
    """Of any backend. Sparse tensors become dense."""
    if hasattr(tensor, "dense_shape"):
        tensor = importlib.import_module("tensorflow").sparse.to_dense(tensor)
    elif hasattr(tensor, "toarray"):
        tensor = tensor.toarray()
    return to_array(tensor)


def to_tensor(model: Any, array: Any) -> Any:
    """Reals are single. Text is TensorFlow's, whatever the backend."""
    if is_keras_2(model) or array.dtype.kind in "OSU":
        convert = importlib.import_module("tensorflow").convert_to_tensor
    else:
        convert = library(model).ops.convert_to_tensor
    return convert(array.astype("float32") if array.dtype.kind == "f" else array)


def native_dtype(model: Any, name: str) -> Any:
    if is_keras_2(model) or name == "string" or backend_name(model) == "tensorflow":
        return importlib.import_module("tensorflow").as_dtype(name)
    return library(model).ops.zeros((), name).dtype


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Sets an attribute of a class or a module for a while."""
    before = vars(owner).get(name, patched)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is patched:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


@contextlib.contextmanager
def substituted(owner: Any, **values: Any) -> Iterator[None]:
    """Sets attributes for a while, unseen by Keras, which tracks what is assigned."""
    state = vars(owner)
    before = {name: state[name] for name in values if name in state}
    try:
        state.update(values)
        yield
    finally:
        for name in values:
            state.pop(name, None)
        state.update(before)


def layers_by_path(model: Any, prefix: str = "") -> dict[str, Any]:
    """With hpf's names, in which a nested model's layer is "outer/inner"."""
    found = {}
    for layer in model.layers:
        found[prefix + layer.name] = layer
        if is_model(layer):
            found.update(layers_by_path(layer, f"{prefix}{layer.name}/"))
    return found


def parts(layer: Any) -> list[Any]:
    """The layer and all within it, such as cells and an attention layer's projections."""
    return list(layer._flatten_layers())


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def member(owner: Any, name: str) -> Any:
    """One step along a key. A list's items go by their class, numbered from the second on."""
    if not isinstance(owner, (list, tuple)):
        found = getattr(owner, name, None)
        return getattr(owner, "_" + name, None) if found is None else found
    counts: dict[str, int] = {}
    for item in owner:
        kind = snake_case(type(item).__name__)
        counts[kind] = counts.get(kind, -1) + 1
        if name == (f"{kind}_{counts[kind]}" if counts[kind] else kind):
            return item
    return None


def find_variable(layer: Any, key: str, name: str) -> Any:
    """The one that a key such as "cell/vars/0" leads to, or None."""
    *groups, _, place = key.split("/")
    owner = functools.reduce(member, groups, layer)
    # The attribute is what the layer computes with, even if it was given another layer's.
    named = getattr(owner, name, None)
    if hasattr(named, "assign"):
        return named
    own = own_variables(owner)
    return own[int(place)] if int(place) < len(own) else None


def variable_name(variable: Any) -> str:
    return str(getattr(variable, "path", variable.name))


def dtype_name(value: Any) -> str:
    return str(getattr(value.dtype, "name", value.dtype))


def own_variables(layer: Any) -> list[Any]:
    kind = "weights" if hasattr(layer, "_trainable_weights") else "variables"
    return [
        *getattr(layer, f"_trainable_{kind}", ()),
        *getattr(layer, f"_non_trainable_{kind}", ()),
    ]


def all_variables(model: Any) -> list[Any]:
    """In an order that does not depend on what is frozen or compiled."""
    layers = [part for part in parts(model) if not hasattr(part, "update_state")]
    return list({id(each): each for layer in layers for each in own_variables(layer)}.values())


@contextlib.contextmanager
def flags_as_in_fit(model: Any) -> Iterator[None]:
    """Keras 2's fit trains the layers that were trainable when the model was compiled."""
    compiled = getattr(model, "_compiled_trainable_state", {}) if is_keras_2(model) else {}
    with contextlib.ExitStack() as stack:
        if any(layer.trainable != flag for layer, flag in compiled.items()):
            for layer in parts(model):
                stack.enter_context(substituted(layer, _trainable=layer.trainable))
            model._set_trainable_state(compiled)
        yield


def trained_variables(model: Any) -> list[Any]:
    return [variable for variable in model.trainable_weights if variable.trainable]


def penalties(model: Any) -> Iterator[tuple[Any, Any]]:
    """Each variable with its regularizer, and with None each callable from Keras 2's add_loss."""
    if not is_keras_2(model):
        regularized = [each for each in model.trainable_weights if each.regularizer is not None]
        yield from ((variable, variable.regularizer) for variable in regularized)
        return
    # Keras 2 binds a variable and its regularizer into a callable when the layer is built.
    for loss in (tagged.args[0] for layer in parts(model) for tagged in layer._callable_losses):
        if getattr(getattr(loss, "func", None), "__name__", "") == "_loss_for_variable":
            yield loss.args[0], inspect.getclosurevars(loss.func).nonlocals["regularizer"]
        else:
            yield None, loss


def is_compiled(model: Any) -> bool:
    return bool(model._is_compiled if is_keras_2(model) else model.compiled)


def metric_names(model: Any) -> list[str]:
    holder = getattr(model, "compiled_metrics" if is_keras_2(model) else "_compile_metrics", None)
    metrics = flatten(getattr(holder, "_user_metrics", None))
    return [metric for metric in metrics if isinstance(metric, str)]


def compiled_loss(model: Any) -> Any:
    """What holds the losses and their weights, or None if the model has none."""
    if not is_keras_2(model):
        return getattr(model, "_compile_loss", None)
    holder = model.compiled_loss
    return holder if holder is not None and holder._user_losses else None


def loss_arguments(model: Any) -> tuple[Any, Any]:
    """The `loss` and `loss_weights` that are in force."""
    holder = compiled_loss(model)
    if holder is None:
        return None, None
    losses = holder._user_losses if is_keras_2(model) else holder._user_loss
    return losses, holder._user_loss_weights


def optimizer(model: Any) -> Any:
    """Or None. Scaling the loss changes nothing in float32, so it is the one within a scaler."""
    found = model.optimizer if is_compiled(model) else None
    return getattr(found, "inner_optimizer", found)


def setting(owner: Any, name: str) -> Any:
    """Of an optimizer or schedule, or None. Reading a legacy one's attribute would create state."""
    state = vars(owner)
    for source, key in ((state.get("_hyper", {}), name), (state, "_" + name), (state, name)):
        if key in source:
            return source[key]
    return None


def is_schedule(rate: Any) -> bool:
    return callable(rate) and not hasattr(rate, "assign")


def decays(live_optimizer: Any, variable: Any) -> bool:
    """Whether weight decay applies to it, if there is any."""
    if not hasattr(live_optimizer, "_use_weight_decay"):
        return True
    # On TensorFlow, Keras 3 looks for the excluded names in those of the backend's variables.
    if any(base.__name__ == "TFOptimizer" for base in type(live_optimizer).__mro__):
        variable = variable.value
    known = dict(getattr(live_optimizer, "_exclude_from_weight_decay_cache", {}))
    with substituted(live_optimizer, _exclude_from_weight_decay_cache=known):
        return bool(live_optimizer._use_weight_decay(variable))
