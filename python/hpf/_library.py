"""Structures of arrays as Keras takes them, and what is Keras's own."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from ._live import flatten, mapped, to_array

PACKAGES = ("keras", "tf_keras")


def is_own(thing: object) -> bool:
    """Whether Keras itself defines this class or function."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] in PACKAGES


def is_overridden(thing: object, method: str) -> bool:
    return hasattr(thing, method) and not is_own(getattr(thing, method))


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Through dicts, lists and tuples. None stays."""
    return mapped(lambda leaf: None if leaf is None else function(leaf), value)


def leaves(value: Any) -> list[Any]:
    return [leaf for leaf in flatten(value) if leaf is not None]


def join_leaves(parts: list[Any]) -> Any:
    """Structures of arrays, one after another."""
    import numpy as np

    first = parts[0]
    if isinstance(first, Mapping):
        return {key: join_leaves([part[key] for part in parts]) for key in first}
    if isinstance(first, (list, tuple)):
        items = [join_leaves(list(column)) for column in zip(*parts)]
        return items if isinstance(first, list) else tuple(items)
    return first if first is None or len(parts) == 1 else np.concatenate(parts)


def to_numpy(tensor: Any) -> Any:
    """Of any backend. Sparse tensors become dense."""
    if hasattr(tensor, "dense_shape"):
        tensor = importlib.import_module("tensorflow").sparse.to_dense(tensor)
    elif hasattr(tensor, "toarray"):
        tensor = tensor.toarray()
    return to_array(tensor)
