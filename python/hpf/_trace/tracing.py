"""Traces a whole model, once as it infers and once as it trains.

Where its code does the same both times, it makes the same nodes. Where it does not, a `where` on
the phase picks one of the two results.
"""

from __future__ import annotations

import contextlib
import itertools
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import _eager, _live, _nested
from .._commands import InputError
from .._inputs import Inputs, port_names
from . import hooks, layers, losses
from .built_in import mask_of
from .elements import by_phase
from .layers import ModelRecording, within
from .losses import Compiled
from .shapes import full_like
from .steps import in_order
from .tensor import Batch, Node, Traced, constant, held, lift, refuse


@dataclass
class Trace:
    recording: ModelRecording
    inputs: list[Node] = field(default_factory=list)  # the model's own
    ports: list[Node] = field(default_factory=list)  # the graph's, after any preprocessing
    output_names: list[str] = field(default_factory=list)
    structure: Any = None  # of the outputs, with a tensor at each leaf
    outputs: list[Node] = field(default_factory=list)
    masks: list[Node | None] = field(default_factory=list)
    compiled: list[Compiled] = field(default_factory=list)
    native: dict[int, Any] = field(default_factory=dict)  # the losses that hpf has, by port
    terms: list[Node] = field(default_factory=list)  # all others
    unweighable: set[int] = field(default_factory=set)  # ports that can take no sample weights
    penalties: dict[int, dict[str, float]] = field(default_factory=dict)  # by the variable's id

    def roots(self) -> list[Node]:
        return [*self.outputs, *filter(None, self.masks), *self.terms]

    @property
    def preprocesses(self) -> bool:
        return self.ports is not self.inputs

    def always_training(self) -> list[Any]:
        """The built-in layers that get training=True at inference too."""
        calls = [node.payload for node in in_order(self.roots()) if node.op == "layer"]
        return [call.layer for call in calls if call.always]


def find_ports(trace: Trace) -> list[Node]:
    """What preprocessing has used up is no input of the graph."""
    read = [node for node in in_order(trace.roots()) if node.op == "input"]
    if set(read) <= set(trace.inputs) and all(node.payload[1] != "string" for node in trace.inputs):
        return trace.inputs
    own = [node for node in trace.inputs if node in read]
    return own + [node for node in read if node not in own]


def place_of(error: BaseException) -> str:
    """The innermost line of the user's own."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "").split(".")[0]
        if module not in _live.LIBRARIES | {"hpf", "numpy", "contextlib", "optree"}:
            return f" at {frame.f_code.co_filename}:{line}"
    return ""


@contextlib.contextmanager
def refusing(recording: ModelRecording) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Keras's, about calls that are not the user's
            yield
    except Exception as error:
        name, kind = recording.failed_in or recording.layers[0]
        lines = [
            line.strip()
            for line in str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").splitlines()
        ]
        said = [line for line in lines if line and not line.startswith("Exception encountered")]
        reason = recording.reason or (said[0] if said else type(error).__name__)
        raise InputError(
            f"hpf cannot trace '{name}' ({kind}){place_of(error)}: {reason}"
        ) from error


def run_pass(trace: Trace, inputs: Inputs, training: bool) -> tuple[Any, list[Traced]]:
    recording = trace.recording
    recording.lookups, recording.added_losses = [], []
    recording.training, recording.draws, recording.calls = training, 0, 0
    tensors = []
    for port, (name, array) in enumerate(zip(inputs.names, recording.example)):
        with within(name, "InputLayer"):
            tensors.append(layers.data_tensor(array, port, port))
    trace.inputs = [x.node for x in tensors]
    outputs = recording.model(inputs.packed(tensors), training=training)
    return _nested.mapped(lift, outputs), recording.added_losses


def joined(training: Traced, inference: Traced) -> Traced:
    if training.shape != inference.shape:
        refuse("the shape of an output depends on `training`")
    x = Traced(by_phase(held(training), held(inference)), training.shape, training.kind)
    masks = [mask_of(each) for each in (training, inference)]
    if any(mask is not None for mask in masks):
        either = lift(masks[masks[0] is None])
        masks = [full_like(either, True) if mask is None else lift(mask) for mask in masks]
        vars(x)["_keras_mask"] = joined(*masks)
    return x


def add_outputs(trace: Trace, outputs: list[Traced]) -> None:
    trace.output_names = port_names(trace.recording.model, "output")
    if len(trace.output_names) != len(outputs):
        keyed = isinstance(trace.structure, Mapping) and len(trace.structure) == len(outputs)
        numbered = [f"output_{port + 1}" for port in range(len(outputs))]
        trace.output_names = sorted(trace.structure) if keyed else numbered
    for x in outputs:
        if x.shape[:1] != (Batch(),):
            refuse(f"an output has the shape {tuple(x.shape)}, and needs a row for each sample")
        trace.outputs.append(held(x))
        trace.masks.append(None if mask_of(x) is None else held(mask_of(x)))


def add_compiled(trace: Trace, outputs: list[Traced], y: Any, weighted: bool) -> None:
    model = trace.recording.model
    with hooks.recording_into(None):
        trace.compiled = losses.compiled_losses(
            model, trace.structure, trace.structure if y is None else y
        )
    for each in trace.compiled:
        with within(getattr(each.loss, "name", None) or "loss", "Loss"):
            if sum(other.port == each.port for other in trace.compiled) > 1:
                refuse("an output may have one loss; add them up in a function")
            native = losses.native_form(each, outputs[each.port])
            if native:
                trace.native[each.port] = native
                continue
            term, weighable = losses.traced_loss(each, outputs[each.port], weighted)
        trace.terms.append(term)
        trace.unweighable |= set() if weighable else {each.port}


def added_terms(model: Any, training: Sequence[Traced], inference: Sequence[Traced]) -> list[Node]:
    with within("add_loss", "Loss"):
        own = ([losses.added_term(model, x) for x in each] for each in (training, inference))
        return [by_phase(*pair) for pair in itertools.zip_longest(*own, fillvalue=constant(0))]


def penalty_terms(model: Any) -> Iterator[Node]:
    """Keras 2 also counts those of frozen weights, which stay as they are."""
    trained = set(map(id, _live.trained_variables(model)))
    for variable, penalty in list(_live.penalties(model)):
        with within("add_loss" if variable is None else "regularizer", "Loss"):
            if variable is None or id(variable) in trained:
                value = penalty() if variable is None else penalty(lift(variable))
            else:
                with hooks.recording_into(None):
                    value = penalty(variable)
            term = None if value is None else losses.added_term(model, value)
        yield from filter(None, [term])


def add_terms(trace: Trace, terms: Sequence[Node]) -> None:
    """The optimizer's kernels apply L1 and L2, to the weights that train and are in use."""
    found = list(map(losses.as_penalties, terms))
    others = [term for term, penalties in zip(terms, found) if not penalties]
    used = {id(each) for node in in_order([*trace.roots(), *others]) for each in node.variables}
    used &= set(map(id, _live.trained_variables(trace.recording.model)))
    fixed = sum(float(term.payload) for term in terms if term.op == "constant")
    with within("add_loss", "Loss"):
        trace.terms += [losses.given_loss([constant(fixed)])] if fixed else []
        for term, penalties in zip(terms, found):
            if penalties and all(id(variable) in used for variable, _, _ in penalties):
                for variable, norm, factor in penalties:
                    rules = trace.penalties.setdefault(id(variable), {})
                    rules[norm] = rules.get(norm, 0) + factor
            elif term.op != "constant":
                trace.terms.append(losses.given_loss([term]))


def trace_model(
    recording: ModelRecording, inputs: Inputs, use: str, example: Any, with_compiled: bool
) -> Trace:
    """`example` has the targets and the sample weights."""
    model, trace = recording.model, Trace(recording)
    recording.layers.append((model.name, type(model).__name__))
    with (
        _eager.untouched(model),
        refusing(recording),
        hooks.installed(model) as patch,
        hooks.recording_into(recording),
    ):
        layers.hook_layers(model, recording.classes, patch)
        inference = run_pass(trace, inputs, False)
        training = run_pass(trace, inputs, True) if use == "fit" else inference
        outputs = [
            joined(*pair) for pair in zip(*map(_nested.flatten, (training[0], inference[0])))
        ]
        trace.structure = _nested.arranged(inference[0], iter(outputs))
        add_outputs(trace, outputs)
        if use != "predict":
            if with_compiled:
                add_compiled(trace, outputs, example[1], example[2] is not None)
            add_terms(
                trace, [*added_terms(model, training[1], inference[1]), *penalty_terms(model)]
            )
    trace.ports = find_ports(trace)
    return trace


def with_all_results(trace: Trace) -> tuple[list[tuple[str, Any]], Trace]:
    """Layers with their paths, and a trace whose outputs are their first results."""
    found, outputs, known = [], [], set(in_order([*trace.outputs, *trace.ports]))
    with hooks.recording_into(trace.recording):
        for path, (layer, result) in trace.recording.results.items():
            x = _nested.flatten(result)[0]
            if isinstance(x, Traced) and x.shape[:1] == (Batch(),) and x.node in known:
                found.append((path, layer))
                outputs.append(x.node)
    names, masks = [path for path, _ in found], [None for _ in found]
    return found, Trace(trace.recording, [], trace.ports, names, outputs=outputs, masks=list(masks))
