"""Puts the nodes into the order and the form that keras/trace.h describes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _live
from .tensor import Node

NAME_BYTES = 31


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Depth first, so that a branch's layers stay together and few tensors cross a cut."""
    order: list[Node] = []
    seen: set[int] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif id(node) not in seen:
            seen.add(id(node))
            stack += [(node, True), *((each, False) for each in reversed(node.inputs))]
    return order


def weight_entry(variable: Any) -> dict[str, Any]:
    name = variable.name.rpartition("/")[2].partition(":")[0]
    # Keras 3 numbers the variables that have no name, through the whole process.
    name = "variable" if name.rstrip("0123456789_") == "variable" else name
    name = name.encode()[:NAME_BYTES].decode(errors="ignore")
    return {"name": name, "shape": list(map(int, variable.shape))}


def layer_step(node: Node, inputs: list[int], trained: Collection[int]) -> dict[str, Any]:
    call = node.payload
    count, layer = len(call.masked), call.step["layer"]
    masks = iter(inputs[count:])
    measures = call.trains and call.layer.trainable and layer["class_name"] == "BatchNormalization"
    trains = measures or any(id(variable) in trained for variable in node.variables)
    follows = measures if layer["class_name"] == "BatchNormalization" else call.trains
    return {
        **call.step,
        "layer": {
            **layer,
            "config": {**layer["config"], "trainable": trains or not node.variables},
        },
        "inference": not follows and call.takes_training,
        "always": follows and call.always,
        "inputs": inputs[:count],
        "masks": [next(masks) if masked else None for masked in call.masked],
    }


@dataclass
class Steps:
    nodes: list[Node] = field(default_factory=list)  # one for each step
    steps: list[dict[str, Any]] = field(default_factory=list)
    values: dict[int, int] = field(default_factory=dict)  # each node's first, by its id
    constants: list[Any] = field(default_factory=list)
    value_count: int = 0
    constant_count: int = 0

    def settings(self, node: Node, ports: Sequence[Node]) -> dict[str, Any]:
        if node.op == "input":
            whole = "float" not in node.payload[1]
            return {"port": ports.index(node), "shape": node.shape, "unscaled": whole}
        if node.op != "constant":
            return node.settings
        self.constants.append(node.payload.ravel())
        self.constant_count += node.payload.size
        return {"shape": node.shape, "first": self.constant_count - node.payload.size}

    def add(self, node: Node, ports: Sequence[Node], trained: Collection[int]) -> None:
        inputs = [self.values[id(each)] for each in node.inputs]
        if node.op == "result":
            self.values[id(node)] = inputs[0] + node.settings["place"]
            return
        if node.op == "layer":
            step = layer_step(node, inputs, trained)
        else:
            step = {"op": node.op, "settings": self.settings(node, ports), "inputs": inputs}
            step["weights"] = list(map(weight_entry, node.variables))
        self.nodes.append(node)
        self.steps.append({"name": node.layer[0], "class": node.layer[1], **step})
        self.values[id(node)] = self.value_count
        self.value_count += len(step.get("elements", [1]))

    def all_constants(self, further: Sequence[str]) -> Any:
        return np.concatenate([*self.constants, np.array(further, np.float32)])

    def variables(self, sources: Sequence[Any], weights: Sequence[Any]) -> list[Any]:
        """For each weight from `hpf-tune --lower`, the variable that it stands for, or None."""
        waiting = {step: iter(node.variables) for step, node in enumerate(self.nodes)}
        return [
            _live.find_variable(self.nodes[step].payload.layer, key, weight["name"])
            if self.nodes[step].op == "layer"
            else next(waiting[step])
            for (step, key), weight in zip(sources, weights)
        ]
