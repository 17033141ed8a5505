"""Before training: do hpf and Keras give the same outputs and loss on a few samples?

A graph that has passed is remembered by its digest, in the user's cache.
"""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from inspect import isroutine
from pathlib import Path
from typing import Any

import numpy as np

from .. import _commands, _eager, _hpf_file, _live, _nested, _samples, _weights
from .._commands import InputError, options
from . import ports
from .described import Described
from .losses import new_holder
from .lowering import Lowered, lower
from .tracing import with_all_results

# A result may be off by this share of its largest value, by this much near zero, and by so many
# times what nudging the weights and inputs does to it, which is all of it in a chaotic model.
SHARE, NEAR_ZERO, NUDGE_FACTOR = 1e-3, 1e-6, 10
# How far a value is nudged: a hundred roundings in float32, and one in the other types.
NUDGES = {"float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}


def digest_of(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else json.dumps(part).encode())
    return digest.hexdigest()


def settings_of(layer: Any) -> list[Any]:
    """Its plain attributes and functions, since a config may omit some."""
    found = []
    for name, value in vars(layer).items():
        leaves = [] if isinstance(value, Mapping) else _nested.flatten(value)
        leaves = [
            getattr(each, "__qualname__", each) if isroutine(each) else each for each in leaves
        ]
        varies = any(word in name for word in ("name", "path", "call", "seed", "_uid"))
        if not varies and all(isinstance(each, (int, float, str)) for each in leaves):
            found += [(name, leaves)] if leaves else []
    return found


def cache_entry(described: Described) -> Path:
    """Named after all that the comparison depends on, apart from values and names."""
    model, lowered = described.model, described.lowered
    versions = _live.library(model).__version__, os.stat(_commands.find("hpf-run")).st_mtime
    graph = {**lowered.header, "optimizer": None, "name": None, "layers": None}
    graph["units"] = [
        {**unit, "settings": {**unit["settings"], "name": ""}} for unit in graph["units"]
    ]
    layers = [part for part in _live.parts(model) if not hasattr(part, "update_state")]
    settings = [settings_of(layer) for layer in layers if not _live.is_model(layer)]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return cache / "hpf/checked" / digest_of(graph, lowered.constants.tobytes(), versions, settings)


class Trial:
    """A few samples, with their targets if the loss is compared too."""

    def __init__(self, described: Described) -> None:
        self.described, self.model, self.trace = described, described.model, described.trace
        self.x, y = described.inputs.sample, described.example[1]
        self.scores = described.follows_compile and described.use != "predict"
        self.scores &= y is not None or not self.trace.compiled
        self.y = _nested.map_leaves(lambda a: _live.to_array(a)[: len(self.x[0])], y)

    def in_keras(self, x: Sequence[Any]) -> list[Any]:
        """The outputs, and last the loss if it scores."""
        model = self.model
        with _eager.as_hpf_evaluates(
            model, self.trace.always_training(), self.trace.recording.skipped_crops
        ):
            outputs = _eager.call(model, self.described.inputs, x)
            terms = list(model.losses) if self.scores else []
            if self.scores and self.trace.compiled:
                truth = _nested.map_leaves(lambda a: _live.to_tensor(model, a), self.y)
                terms.append(new_holder(model)(truth, outputs))
        loss = [sum(float(_live.to_array(term).sum()) for term in terms)] if self.scores else []
        return [_live.to_array(value).astype(float) for value in _nested.flatten(outputs) + loss]

    def nudged_in_keras(self, seed: int, nudge: float) -> list[Any]:
        """With the weights, and the inputs that are not whole numbers, off by a random share."""
        random = np.random.default_rng(seed)

        def nudged(values: Any) -> Any:
            if values.dtype.kind != "f":
                return values
            return (values * (1 + nudge * random.choice([-1, 1], values.shape))).astype(
                values.dtype
            )

        with _eager.restoring(self.model.weights) as kept:
            for variable, values in kept:
                variable.assign(nudged(values))
            return self.in_keras(
                [x if x.dtype.kind != "f" or (x == x.round()).all() else nudged(x) for x in self.x]
            )

    def in_hpf(self, folder: Path, lowered: Lowered, count: int, scores: bool) -> list[Any]:
        """On one core of this host, whatever plan will train the model."""
        write_with_fixed_draws(folder / "check.hpf", lowered)
        plans, data = folder / "check.db", folder / "data"
        words = options(output=plans, cores=1, batch=len(self.x[0]), micro_batches=1)
        words += options(cache=True, samples=len(self.x[0]))
        _commands.ask("hpf-tune", [*words, str(folder / "check.hpf")])
        data.mkdir()
        targets = self.described.by_port(self.y if scores else None, "y")
        inputs = ports.input_arrays(self.trace, self.described.inputs, self.x)
        for role, arrays in (("x", inputs), ("y", targets)):
            for port, array in enumerate(arrays):
                if array is not None:
                    np.save(data / _samples.file_name(role, port, len(arrays)), array)
        words = options(data=data, no_scale=True, predict=folder / "out.npy", evaluate=scores)
        report = _commands.ask("hpf-run", [*words, str(plans)])
        names = [f"out_{port}.npy" for port in range(count)] if count > 1 else ["out.npy"]
        loss = [np.array(report["test_loss"], float)] if scores else []
        return [np.load(folder / name) for name in names] + loss

    def nudge(self) -> float:
        dtypes = {str(layer.compute_dtype) for layer in _live.parts(self.model)}
        probe = _live.to_tensor(self.model, np.zeros(1, np.float32))
        # Accelerators round the factors of float32 products to the 10 bits of float16.
        if "cpu" not in str(getattr(probe, "device", "cpu")).lower():
            dtypes.add("float16")
        return max(NUDGES.get(dtype, NUDGES["float32"]) for dtype in dtypes)

    def beyond_rounding(self, live: Sequence[Any], read: Sequence[Any]) -> list[int]:
        """The places of the values that differ. Most models need no nudging to agree."""
        excess = [
            distance(a, b) - SHARE * distance(a, 0 * a) - NEAR_ZERO for a, b in zip(live, read)
        ]
        places = [place for place, each in enumerate(excess) if each > 0]
        # Each nudge goes both ways, so that one crosses any threshold that rounding can cross.
        for seed, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
            if places:
                moved = self.nudged_in_keras(seed, sign * self.nudge())
                places = [
                    p for p in places if excess[p] > NUDGE_FACTOR * distance(live[p], moved[p])
                ]
        return places

    def clipping_explains(self, live: Sequence[Any], loss: float) -> bool:
        """hpf takes a cross-entropy from the logits, and Keras often from clipped probabilities."""
        units = [(unit["op"], unit["settings"]) for unit in self.described.lowered.header["units"]]
        squashes = any(
            op == "softmax"
            or own.get("function") == "sigmoid"
            or op == "loss"
            and "activation" in own
            for op, own in units
        )
        shares = [output for output in live[:-1] if output.min() >= 0 and output.max() <= 1]
        return squashes and any(
            (output.min() < 1e-6 or output.max() > 1 - 1e-4)
            and loss >= 0.99 * live[-1] - NEAR_ZERO * output.size
            for output in shares
        )

    def first_wrong_layer(self, folder: Path) -> str | None:
        """From a graph whose outputs are the first results of all the layers."""
        layers, trace = with_all_results(self.trace)
        lowered = lower(trace, {"loss": [None] * len(layers), "optimizer": "sgd"}, [], None, folder)
        results: dict[int, Any] = {}

        def noting(original: Any) -> Any:
            def call(layer: Any, *arguments: Any, **keywords: Any) -> Any:
                result = original(layer, *arguments, **keywords)
                results.setdefault(id(layer), _nested.flatten(result)[0])
                return result

            return call

        base = _live.library(self.model).layers.Layer
        with _live.patched(base, "__call__", noting(base.__call__)):
            self.in_keras(self.x)
        for (path, layer), read in zip(layers, self.in_hpf(folder, lowered, len(layers), False)):
            live = _live.to_array(results.get(id(layer), read)).astype(float)
            if distance(live, read) > SHARE * distance(live, 0 * live) + NEAR_ZERO:
                return str(path)
        return None


def write_with_fixed_draws(path: Path, lowered: Lowered) -> None:
    """And with every layer in inference mode, and an optimizer that keeps no state."""
    constants, variables = lowered.constants, lowered.variables
    header = {
        **copy.deepcopy(lowered.header),
        "optimizer": {"name": "sgd"},
        "precision": "float32",
        "values": True,
        "steps": 0,
    }
    for unit in header["units"]:
        unit["settings"].pop("always", None)
    draws = [unit for unit in header["units"] if unit["op"] in ("random_uniform", "random_normal")]
    shapes = [unit["settings"].get("shape", []) for unit in draws]
    for unit, shape in zip(draws, shapes):
        unit.update(op="constant", settings={"shape": shape, "first": len(constants)})
    constants = np.append(constants, np.full(max(map(math.prod, shapes), default=0), _eager.DRAW))
    header["constants"] = len(constants)
    _hpf_file.write(path, header, [constants, *_weights.values(header, variables, None)])


def distance(a: Any, b: Any) -> float:
    """Values that are not finite say nothing, since overflow and 0/0 depend on the arithmetic."""
    if np.size(a) != np.size(b):
        return math.inf
    with np.errstate(invalid="ignore"):
        gaps = np.abs(np.ravel(a) - np.ravel(b))
    return float(gaps[np.isfinite(gaps)].max(initial=0))


def difference(trial: Trial, live: Sequence[Any], read: Sequence[Any]) -> str | None:
    places, described = trial.beyond_rounding(live, read), trial.described
    if places and places[0] < len(described.trace.output_names):
        layer = None
        with (
            contextlib.suppress(InputError),
            tempfile.TemporaryDirectory(dir=described.folder) as folder,
        ):
            layer = trial.first_wrong_layer(Path(folder))
        return (
            f"output '{described.trace.output_names[places[0]]}' differs by "
            f"{distance(live[places[0]], read[places[0]]):.3g} on one batch"
            + (f", and layer '{layer}' is the first that differs" if layer else "")
        )
    if places and not trial.clipping_explains(live, float(read[-1])):
        return (
            f"the loss, with its loss_weights and any penalties, is {live[-1]:.6g} on one batch "
            f"in Keras, and {read[-1]:.6g} in hpf"
        )
    return None


def refuse_differences(described: Described) -> list[str]:
    """Gives the warning, if nothing could be compared. A layer's stand-in is meant to differ."""
    trial = Trial(described)
    path = cache_entry(described).with_suffix(".loss" if trial.scores else ".outputs")
    if described.stand_ins.layers or path.exists():
        return []
    lowered = described.lowered
    try:
        try:
            live = trial.in_keras(trial.x)
        except Exception:  # hpf takes forms of labels that Keras does not
            trial.scores, path = False, path.with_suffix(".outputs")
            live = trial.in_keras(trial.x)
        with tempfile.TemporaryDirectory(dir=described.folder) as folder:
            read = trial.in_hpf(
                Path(folder), lowered, len(described.trace.output_names), trial.scores
            )
    except Exception as error:  # as for a model that needs the memory of several hosts
        return [f"hpf's outputs could not be compared with Keras's: {error}"]
    found = difference(trial, live, read)
    if found:
        raise InputError(f"hpf would not train this model as Keras does:\n  {found}")
    with contextlib.suppress(OSError):  # without a cache, it is only compared again
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return []
