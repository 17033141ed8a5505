"""Turns a call of Keras's or TensorFlow's, or one of Python's operators, into one of FUNCTIONS."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _nested
from . import draws, indexing, networks, shapes, windows  # noqa: F401 (they fill FUNCTIONS)
from .tensor import (
    FUNCTIONS,
    Batch,
    Call,
    Shape,
    Traced,
    current,
    is_traced,
    is_variable,
    kind_of,
    known,
    lift,
    refuse,
    sizes,
)

# TensorFlow's names for the parameters of FUNCTIONS.
PARAMETERS = {
    **dict.fromkeys(("dim", "dimension", "reduction_indices", "squeeze_dims"), "axis"),
    **{"perm": "axes", "keep_dims": "keepdims", "dilations": "dilation_rate"},
    **{"stride": "strides", "method": "interpolation"},
}
HARMLESS = {"name", "seed", "sparse", "ragged", "optimize", "message", "num", "var", "dtype_hint"}
DRAWS = {"normal", "uniform", "randint", "dropout"}


def objects(value: Any) -> Any:
    return np.array(value if isinstance(value, Batch) else sizes(value), object)


def as_sizes(array: Any) -> Any:
    return Shape(array) if array.ndim else array.item()


def converted(value: Any, *_: Any) -> Any:
    return as_sizes(objects(value))


# For shapes and the batch's size, which stay numbers so that other shapes can be made of them.
ON_SIZES: dict[str, Callable[..., Any]] = {
    "concat": lambda parts, *_: Shape(size for part in parts for size in sizes(part)),
    "stack": lambda parts, *_: Shape(sizes(parts)),
    "unstack": lambda parts, *_: list(parts),
    "expand_dims": lambda size, *_: Shape([size]),
    "getitem": lambda parts, key, *_: Shape(parts)[key[0] if isinstance(key, list) else key],
    "prod": lambda parts, *_: math.prod(sizes(parts)),
    "multiply": lambda a, b, *_: as_sizes(
        np.array(objects(a) * np.array(sizes(b), object).squeeze())
    ),
    **dict.fromkeys(("convert_to_tensor", "cast", "array"), converted),
}
ON_SIZES.update(concatenate=ON_SIZES["concat"], reduce_prod=ON_SIZES["prod"])


def are_sizes(arguments: Sequence[Any]) -> bool:
    def fits(leaf: Any) -> bool:
        if isinstance(leaf, (Traced, float)) or is_variable(leaf):
            return False
        is_tensor = hasattr(leaf, "dtype") and not isinstance(leaf, type)
        return "float" not in kind_of(leaf.dtype if is_tensor else leaf)

    return is_traced(arguments[0]) and all(map(fits, _nested.flatten(arguments)))


@functools.cache
def signature(function: Any) -> inspect.Signature:
    return inspect.signature(function)


def translated(own: Any, original: Any, arguments: Sequence[Any], keywords: Any) -> Any:
    """Calls our function with the arguments that the original would see."""
    bound = signature(original).bind(*arguments, **keywords)
    bound.apply_defaults()
    parameters = signature(own).parameters
    required = sum(each.default is each.empty for each in parameters.values())
    given = list(bound.arguments.items())
    options: dict[str, Any] = {}
    for name, value in given[required:]:
        theirs = bound.signature.parameters[name]
        usual = value is theirs.default or (
            type(value) in (str, bool, int, float) and value == theirs.default
        )
        if PARAMETERS.get(name, name) in parameters:
            if not usual or PARAMETERS.get(name, name) not in options:
                options[PARAMETERS.get(name, name)] = value
        elif not usual and name not in HARMLESS and theirs.kind != theirs.VAR_KEYWORD:
            refuse(f"hpf cannot follow the argument `{name}` of {original.__name__}")
    return own(*(value for _, value in given[:required]), **options)


def from_data(arguments: Any) -> bool:
    """Whether Keras can compute all these from the data alone."""
    return all(
        leaf.recipe is not None
        if isinstance(leaf, Traced)
        else not (is_traced(leaf) or inspect.isroutine(leaf))
        for leaf in _nested.flatten(arguments)
    )


def note_recipes(result: Any, function: Any, arguments: Sequence[Any], keywords: Any) -> Any:
    if from_data([arguments, keywords]):
        for place, x in enumerate(_nested.flatten(result)):
            if isinstance(x, Traced) and x.recipe is None:
                x.recipe = Call(function, arguments, keywords, place)
    return result


def has_strings(arguments: Any) -> bool:
    return any(isinstance(x, Traced) and x.kind == "string" for x in _nested.flatten(arguments))


def follow(name: str, original: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """NotImplemented if there is no function of that name."""
    plain = name.removeprefix("tf.")
    if has_strings([arguments, keywords]):
        if plain == "convert_to_tensor":
            return arguments[0]
        return current().preprocess(original, arguments, keywords)
    if plain in ON_SIZES:
        given = list(signature(original).bind(*arguments, **keywords).arguments.values())
        if are_sizes(given):
            return ON_SIZES[plain](*given)
    own = FUNCTIONS.get(name) or FUNCTIONS.get(plain)
    if own is None:
        return NotImplemented
    result = translated(own, original, arguments, keywords)
    return result if plain in DRAWS else note_recipes(result, original, arguments, keywords)


def python_operator(name: str, function: str, swapped: bool = False) -> Any:
    def apply(*operands: Any) -> Any:
        operands = operands[::-1] if swapped else operands
        if has_strings(operands):
            return current().preprocess(getattr(operator, name), operands, {})
        return note_recipes(FUNCTIONS[function](*operands), getattr(operator, name), operands, {})

    return apply


def batch_operator(name: str) -> Any:
    """Multiples stay multiples, and anything else is a tensor."""

    def apply(batch: Batch, other: Any) -> Any:
        if isinstance(other, Batch) and name in ("__floordiv__", "__add__"):
            pair = batch.factor, other.factor
            return Batch(sum(pair)) if name == "__add__" else pair[0] // pair[1]
        if not is_traced(other) and known(other).ndim == 0 and known(other).dtype.kind in "iu":
            if name in ("__mul__", "__rmul__"):
                return Batch(batch.factor * int(other))
            if name == "__floordiv__" and batch.factor % int(other) == 0:
                return Batch(batch.factor // int(other))
        return getattr(lift(batch), name)(other)

    return apply


ARITHMETIC = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
    **{"floordiv": "floor_divide", "mod": "mod", "matmul": "matmul"},
    **{"and": "logical_and", "or": "logical_or", "xor": "logical_xor"},
}
OTHERS = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    **{"ge": "greater_equal", "neg": "negative", "abs": "abs", "invert": "logical_not"},
    "getitem": "get_item",
}
OPERATORS = {
    **{f"__{op}__": python_operator(f"__{op}__", f) for op, f in {**ARITHMETIC, **OTHERS}.items()},
    **{f"__r{op}__": python_operator(f"__{op}__", f, True) for op, f in ARITHMETIC.items()},
}


def method(function: str, gathers: bool = False) -> Any:
    """With `gathers`, the sizes or axes may also be given one by one."""

    def apply(x: Traced, *arguments: Any, **keywords: Any) -> Any:
        keywords = {{"keepdim": "keepdims", **PARAMETERS}.get(k, k): v for k, v in keywords.items()}
        arguments = (arguments,) if gathers and len(arguments) > 1 else arguments
        return FUNCTIONS[function](x, *arguments, **keywords)

    return apply


PLAIN_METHODS = "sum mean squeeze astype swapaxes ravel exp log sqrt abs"
METHODS = {
    **{name: method(name) for name in PLAIN_METHODS.split()},
    **{"reshape": method("reshape", True), "view": method("reshape", True)},
    **{"permute": method("transpose", True), "unsqueeze": method("expand_dims")},
    "T": property(shapes.transpose),
    "__iter__": lambda x: iter(indexing.unstack(x)),
    "__pos__": lambda x: x,
}
TENSORS_ONLY = {"__eq__", "__ne__", "__getitem__", "__neg__", "__abs__", "__invert__"}
for name, code in {**OPERATORS, **METHODS}.items():
    setattr(Traced, name, code)
for name in OPERATORS.keys() - TENSORS_ONLY:
    setattr(Batch, name, batch_operator(name))
