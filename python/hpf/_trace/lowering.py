"""From a trace to the parts of a .hpf file, by way of `hpf-tune --lower`."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import _commands, _live, _optimizer, _weights
from . import slices
from .steps import Steps, in_order
from .tracing import Trace


@dataclass
class Lowered:
    header: dict[str, Any]
    constants: Any
    variables: list[Any]  # for each of the header's weights
    warnings: list[str]


@functools.cache
def layer_classes() -> frozenset[str]:
    return frozenset(_commands.ask("hpf-tune", ["--lower", "classes"])["classes"])


def lower(
    trace: Trace, settings: Mapping[str, Any], words: Sequence[str], optimizer: Any, folder: Path
) -> Lowered:
    """`settings` are as in a Keras file's compile_config, and `words` are hpf-tune's."""
    model, steps = trace.recording.model, Steps()
    trained = set(map(id, _live.trained_variables(model)))
    tables = slices.prepare(trace, trained, optimizer)
    nodes = in_order([*trace.roots(), *trace.ports])
    if not trace.recording.training:  # a batch norm is one unit only if all of it is frozen
        norms = [node for node in nodes if node.layer[1] == "BatchNormalization"]
        trained -= {id(each) for node in norms for each in node.variables} - set(trace.penalties)
    for node in nodes:
        steps.add(node, trace.ports, trained)
    outputs = [
        {"name": name, "value": steps.values[id(node)], "mask": mask and steps.values[id(mask)]}
        for name, node, mask in zip(trace.output_names, trace.outputs, trace.masks)
    ]
    whole = {"name": model.name, "keras_2": _live.is_keras_2(model), "steps": steps.steps}
    whole.update(constants=steps.constant_count, outputs=outputs, compile=settings)
    path = folder / "trace.json"
    path.write_text(json.dumps(whole))
    answer = _commands.ask("hpf-tune", ["--lower", *words, str(path)])
    header = answer["header"]
    variables = steps.variables(answer["sources"], header["weights"])
    _weights.annotate(header, variables, trained, trace.penalties, optimizer)
    slices.annotate(header, variables, [steps.nodes[step] for step, _ in answer["sources"]], tables)
    _optimizer.note_nadam_in_graph(model, optimizer, header, variables)
    _weights.note_variables(header, model, variables)
    return Lowered(header, steps.all_constants(answer["constants"]), variables, answer["warnings"])
