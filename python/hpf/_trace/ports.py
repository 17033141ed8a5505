"""Between data as Keras takes it and an array for each input and output of a trace."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _live, _nested
from .._commands import InputError
from .._inputs import Inputs, arrange
from .layers import run_recipe
from .tracing import Trace

PREPROCESSED_AT_ONCE = 4096


def input_arrays(trace: Trace, inputs: Inputs, arrays: Sequence[Any]) -> list[Any]:
    """From one for each of the model's own inputs. Any preprocessing runs here."""
    recipes = [node.payload[0] for node in trace.ports]
    found: list[list[Any]] = [[] for _ in recipes]
    for first in range(0, len(arrays[0]) if trace.preprocesses else 0, PREPROCESSED_AT_ONCE):
        part = inputs.typed([array[first : first + PREPROCESSED_AT_ONCE] for array in arrays])
        done: dict[int, Any] = {}
        for results, recipe in zip(found, recipes):
            results.append(_live.to_array(run_recipe(recipe, trace.recording.model, part, done)))
    ready = [
        arrays[recipe] if isinstance(recipe, int) else np.concatenate(parts)
        for recipe, parts in zip(recipes, found)
    ]
    for node, array in zip(trace.ports, ready):
        if array.shape[1:] != node.shape:
            raise InputError(
                f"'{node.layer[0]}' has samples of shape {array.shape[1:]}, and had {node.shape} "
                "in the first batch; pad all samples to one shape"
            )
    return ready


def by_name(trace: Trace, value: Any, role: str) -> list[Any]:
    """Targets or sample weights for losses that hpf has chosen, which every output has."""
    if value is None or (role == "sample_weight" and hasattr(value, "shape")):
        return [value for _ in trace.outputs]
    return arrange(value, trace.output_names, role)


def by_loss(trace: Trace, value: Any, role: str, example: Any) -> list[Any]:
    """Likewise for the compiled losses, which Keras has paired with the targets of `example`."""
    leaves, found = _nested.flatten(value), [None for _ in trace.outputs]
    keys = sorted(example) if isinstance(example, Mapping) else None
    for each in trace.compiled if value is not None else ():
        place = each.port if keys else each.target
        if role == "sample_weight" and hasattr(value, "shape"):
            array = value
        elif isinstance(value, Mapping) and len(value) == len(leaves):
            array = value.get(keys[each.target] if keys else trace.output_names[each.port])
        else:
            array = leaves[place] if place < len(leaves) else None
        if array is not None:
            array = _live.to_array(array)
            if role == "sample_weight" and each.pools:
                array = array.reshape(len(array), -1).mean(1)
            traced = role == "y" and each.port not in trace.native
            fits = traced and array[0].size == math.prod(each.shape)
            found[each.port] = array.reshape(-1, *each.shape) if fits else array
    return found


def check_targets(trace: Trace, targets: Sequence[Any], weights: Sequence[Any]) -> None:
    for each in trace.compiled:
        if targets[each.port] is None:
            raise InputError(f"y has no targets for the output '{trace.output_names[each.port]}'")
        if each.port in trace.unweighable and weights[each.port] is not None:
            raise InputError(
                f"the loss {each.loss.name} reduces over the batch itself, so either all data has "
                "sample weights or none"
            )


def output_structure(trace: Trace, arrays: Sequence[Any]) -> Any:
    def conformed(array: Any, x: Any) -> Any:
        array = array.reshape(len(array), *x.shape[1:])
        return array if "float" in x.kind else array.astype(x.kind)

    return _nested.arranged(
        trace.structure, map(conformed, arrays, _nested.flatten(trace.structure))
    )
