"""Dicts, lists and tuples within each other, as Keras takes its arrays and arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def flatten(value: Any) -> list[Any]:
    """The leaves of lists and dicts, in the order that Keras and hpf number them."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flatten(item)]
    return [value]


def arranged(like: Any, leaves: Iterator[Any]) -> Any:
    """The reverse of `flatten`."""
    if isinstance(like, Mapping):
        items = {key: arranged(like[key], leaves) for key in sorted(like)}
        return {key: items[key] for key in like}
    if isinstance(like, (list, tuple)):
        parts = [arranged(item, leaves) for item in like]
        return tuple(parts) if isinstance(like, tuple) else parts
    return next(leaves)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    return arranged(value, map(function, flatten(value)))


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
