"""Marks the tables whose gradients TensorFlow would hand to the optimizer as slices.

graph/slices.h says what follows from that. A lookup without the batch's axis, as of positions, has
one slice for each id in Keras, and in hpf a part of that slice in each sample.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _live
from .steps import in_order
from .tensor import Node
from .tracing import Trace


def is_lookup(node: Node) -> bool:
    """A single row, as in table[0], is sliced out and not looked up."""
    if node.op == "layer":
        return any(hasattr(part, "embeddings") for part in _live.parts(node.payload.layer))
    return node.op == "embedding" and not (node.unbatched and node.inputs[0].shape == ())


def generation_of(optimizer: Any) -> str | None:
    """None if slices and their sum are the same to it."""
    if optimizer is None or _live.backend_name(optimizer) != "tensorflow":
        return None
    if hasattr(optimizer, "_hyper"):
        return "legacy"
    if _live.is_keras_2(optimizer):
        return "keras2" if clips(optimizer) else None
    is_linear = isinstance(optimizer, _live.library(optimizer).optimizers.SGD)
    return "keras3" if clips(optimizer) or not is_linear else None


def clips(optimizer: Any) -> bool:
    return any(getattr(optimizer, name) for name in ("clipvalue", "clipnorm", "global_clipnorm"))


def has_one_slice_a_row(lookups: Sequence[Node]) -> bool:
    """And the same rows in every step."""
    if not all(each.unbatched and each.inputs[0].op == "constant" for each in lookups):
        return False
    ids = np.concatenate([each.inputs[0].payload.ravel() for each in lookups])
    return len(np.unique(ids)) == len(ids)


def share_evenly(rows: Node) -> None:
    """The mean over the batch changes no value, and gives all samples the same gradient."""
    own = dataclasses.replace(rows)
    total = Node("batch_sum", [own], rows.shape, {}, rows.layer)
    rows.op, rows.settings, rows.variables = "divide", {}, ()
    rows.inputs = [total, Node("batch_size", [], (), {}, rows.layer)]


def prepare(trace: Trace, trained: Collection[int], optimizer: Any) -> dict[int, str]:
    """Before lowering. Gives the rule `slices` for each table that needs one, by its id."""
    generation = generation_of(optimizer)
    if generation is None:
        return {}
    nodes = in_order(trace.roots())
    users: dict[int, list[Node]] = {}
    for node in nodes:
        for key in set(map(id, node.variables)) - set(trace.penalties):
            users.setdefault(key, []).append(node)
    tables = {
        key: own
        for key, own in users.items()
        if key in trained and all(map(is_lookup, own)) and not has_one_slice_a_row(own)
    }
    if generation == "keras3" or clips(optimizer):
        shared = {each for own in tables.values() for each in own if each.unbatched}
        for node in nodes:
            if node.op != "layer" and (node.inputs[0] if node.op == "result" else node) in shared:
                share_evenly(node)
    return dict.fromkeys(tables, generation)


def annotate(
    header: dict[str, Any],
    variables: Sequence[Any],
    nodes: Sequence[Node],
    tables: Mapping[int, str],
) -> None:
    """`variables` and `nodes` are those of each of the header's weights."""
    for weight, variable in zip(header["weights"], variables):
        weight.get("rules", {}).pop("slices", None)
        if id(variable) in tables:
            weight["rules"]["slices"] = tables[id(variable)]
    for unit in (unit for unit in header["units"] if unit["op"] == "embedding"):
        place = unit["weights"][0]
        if id(variables[place]) in tables and nodes[place].unbatched:
            unit["settings"]["shared"] = True
