"""The weights of a .hpf file and the live model's variables: their flags, ties and values."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from . import _hpf_file, _live, _nested, _optimizer
from ._commands import InputError

CONSTRAINTS = {
    "NonNeg": "non_neg",
    "UnitNorm": "unit_norm",
    "MaxNorm": "norm",
    "MinMaxNorm": "norm",
}
BLOCKED = ("conv", "transposed_conv")  # ops that keep a kernel in an order of their own


def constraint_rules(variable: Any) -> dict[str, Any]:
    constraint, rank = variable.constraint, len(variable.shape)
    if constraint is None:
        return {}
    if not _live.is_library_code(constraint) or type(constraint).__name__ not in CONSTRAINTS:
        raise InputError(
            f"the constraint of '{_live.variable_name(variable)}' is your own"
            f"{_live.source_of(constraint)}, and hpf has only {', '.join(CONSTRAINTS)}"
        )
    rules: dict[str, Any] = {"constraint": CONSTRAINTS[type(constraint).__name__]}
    if rules["constraint"] != "non_neg":
        axes = range(rank) if constraint.axis is None else _nested.flatten(constraint.axis)
        rules["axes"] = sum({1 << axis % max(rank, 1) for axis in axes})
    if rules["constraint"] == "norm":
        rules["least"] = float(getattr(constraint, "min_value", 0))
        rules.update(most=float(constraint.max_value), rate=float(getattr(constraint, "rate", 1)))
    return rules


def trained_flags(variable: Any, penalties: Mapping[str, float], optimizer: Any) -> dict[str, Any]:
    name = _live.variable_name(variable)
    if getattr(variable, "overwrite_with_gradient", False):
        raise InputError(f"'{name}' has overwrite_with_gradient, which hpf lacks")
    rules = {**constraint_rules(variable), **penalties}
    exempt = optimizer is not None and not _live.decays(optimizer, variable)
    return {"rules": rules, **({"no_decay": True} if exempt else {})}


def check_found(weights: Sequence[Any], variables: Sequence[Any], layers: Sequence[Any]) -> None:
    for weight, variable in zip(weights, variables):
        if variable is None or math.prod(variable.shape) != math.prod(weight["shape"]):
            raise InputError(
                f"hpf would give layer '{layers[weight['layer']]['name']}' a {weight['name']} of "
                f"shape {tuple(weight['shape'])}, which is no variable of it in Keras"
            )


def annotate(
    header: dict[str, Any],
    variables: Sequence[Any],
    trained: Collection[int],
    penalties: Mapping[int, Mapping[str, float]],
    optimizer: Any,
) -> None:
    """Ties the weights that are one variable, and gives each what its variable says."""
    weights = header["weights"]
    check_found(weights, variables, header["layers"])
    originals: dict[int, int] = {}
    for place, (weight, variable) in enumerate(zip(weights, variables)):
        weight.pop("copy_of", None)
        if originals.setdefault(id(variable), place) != place:
            original = weights[originals[id(variable)]]
            weight.update(copy_of=originals[id(variable)], shape=original["shape"])
        if id(variable) in trained:
            weight.update(trained_flags(variable, penalties.get(id(variable), {}), optimizer))
    holders: dict[int, list[Any]] = {}
    for unit in header["units"]:
        if unit["weights"] and not unit["op"].endswith("batch_norm"):
            unit["frozen"] = not any(id(variables[place]) in trained for place in unit["weights"])
        for place in unit["weights"]:
            holders.setdefault(id(variables[place]), []).append(unit)
    for units in holders.values():  # copies must lie alike in memory
        if len({unit["frozen"] for unit in units}) > 1:
            for unit in units:
                unit["frozen"] &= unit["op"].endswith("batch_norm")
    for unit in header["units"]:
        own = [] if unit["frozen"] else unit["weights"]
        for place in own[:-2] if unit["op"].endswith("batch_norm") else own:
            if id(variables[place]) not in trained:
                weights[place]["frozen"] = True
    for variable in variables:
        check_holders(variable, holders.get(id(variable), []))


def check_holders(variable: Any, units: Sequence[Any]) -> None:
    name = _live.variable_name(variable)
    if len({unit["frozen"] for unit in units}) > 1:
        raise InputError(
            f"the batch norm of '{name}' is called both with and without training=False"
        )
    if len({unit["op"] in BLOCKED for unit in units}) > 1:
        if any(unit["op"] == "transposed_conv" for unit in units):
            raise InputError(f"other code reads '{name}', the kernel of a transposed convolution")
        for unit in (unit for unit in units if unit["op"] == "conv"):
            unit.update(op="grouped_conv", settings={**unit["settings"], "groups": 1})


def note_variables(header: dict[str, Any], model: Any, variables: Sequence[Any]) -> None:
    """By their places, since Keras names layers anew in each process."""
    places = {id(variable): place for place, variable in enumerate(_live.all_variables(model))}
    header["notes"] = json.dumps({"variables": [places.get(id(each)) for each in variables]})


def noted_variables(header: Mapping[str, Any], model: Any, path: Any) -> list[Any]:
    """For a file from hpf.export, or one that began as a Keras file."""
    notes, own = json.loads(header.get("notes") or "{}"), _live.all_variables(model)
    if "variables" in notes:
        found = [
            own[place] if place is not None and place < len(own) else None
            for place in notes["variables"]
        ]
        needed = [place is not None for place in notes["variables"]]
    elif "keras" in notes:
        layers, places = _live.layers_by_path(model), notes["keras"]["weights"]
        names = [header["layers"][weight["layer"]]["name"] for weight in header["weights"]]
        found = [
            _live.find_variable(layers.get(name), place[0], weight["name"])
            for name, place, weight in zip(names, places, header["weights"])
        ]
        needed = [True] * len(found)
    else:
        raise InputError(f"{path} was not made from a Keras model")
    for weight, variable, wanted in zip(header["weights"], found, needed):
        shape = [size for size in getattr(variable, "shape", [0]) if size != 1]
        if wanted and shape != [size for size in weight["shape"] if size != 1]:
            layer = header["layers"][weight["layer"]]["name"]
            raise InputError(
                f"{path} is for another model, or this one is not built: it has a {weight['name']} "
                f"of shape {tuple(weight['shape'])} in layer '{layer}'"
            )
    return found


def values(header: Mapping[str, Any], variables: Sequence[Any], optimizer: Any) -> Iterator[Any]:
    """With the optimizer's arrays, if the header has steps."""
    import numpy as np

    settings, optimized = header["optimizer"], _hpf_file.optimized(dict(header))
    for place, (weight, variable) in enumerate(zip(header["weights"], variables)):
        if "copy_of" in weight:
            continue
        yield _live.to_array(variable)
        if header["steps"] and place in optimized:
            slots = _optimizer.slots(optimizer, settings, variable)
            yield from (
                _live.to_array(slot) - np.float32(settings.get("initial_accumulator", 0))
                for slot in slots
            )
            yield from [np.zeros(weight["shape"])] * (_optimizer.array_count(settings) - len(slots))


def assign(variable: Any, array: Any) -> None:
    """One that hpf has left as it was keeps the digits that float32 lacks."""
    import numpy as np

    before = None if _live.dtype_name(variable) == "float32" else _live.to_array(variable)
    array = array.reshape(tuple(variable.shape))
    if before is None:
        variable.assign(array.copy())
    elif not np.array_equal(before.astype(np.float32), array):
        variable.assign(array.astype(before.dtype))


def read(model: Any, path: str | os.PathLike[str], variables: Any, optimizer: Any) -> None:
    """Nothing changes unless the whole file is sound. `variables` may be None."""
    with open(path, "rb") as file:
        header = _hpf_file.read_header(file)
        variables = variables or noted_variables(header, model, path)
        settings, optimized = header["optimizer"], _hpf_file.optimized(header)
        count = _optimizer.array_count(settings) if header.get("steps") else 0
        found = [
            (
                variable,
                [
                    _hpf_file.read_array(file, weight["shape"])
                    for _ in range(1 + count * (place in optimized))
                ],
            )
            for place, (weight, variable) in enumerate(zip(header["weights"], variables))
            if "copy_of" not in weight
        ]
    takes_state = (
        header.get("steps")
        and optimizer is not None
        and _optimizer.shares_state(optimizer, settings)
    )
    if takes_state:
        _optimizer.build(model, _live.trained_variables(model))
        _optimizer.set_iterations(optimizer, settings, header["steps"])
    for variable, (array, *state) in found:
        if variable is not None:
            assign(variable, array)
        if variable is not None and takes_state:
            for slot, each in zip(_optimizer.slots(optimizer, settings, variable), state):
                assign(slot, each + settings.get("initial_accumulator", 0))
