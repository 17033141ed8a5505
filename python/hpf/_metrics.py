"""Keras's logs, from the ranks' sums and from the model's own metrics."""

from __future__ import annotations

import functools
import importlib
import math
from operator import itemgetter
from typing import Any

from ._live import (
    inner_module,
    is_compiled,
    is_keras_2,
    is_overridden,
    is_own,
    steps_in_graphs,
    to_numpy,
    to_tensor,
)
from ._nested import flatten, leaves, map_leaves
from ._samples import Samples

EAGER_UPDATES = 30
Logs = dict[str, Any]


def number(value: float | None) -> float:
    """JSON has null for what is not finite."""
    return math.nan if value is None else value


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def named_values(logs: Logs, split: str, epoch: int) -> list[dict[str, Any]]:
    """Those that are single numbers, as the ranks record them."""
    single = {name: value for name, value in logs.items() if isinstance(value, float)}
    return [
        {"epoch": epoch, "split": split, "name": name, "value": finite(value)}
        for name, value in single.items()
    ]


def attach_mask(tensor: Any, mask: Any) -> None:
    tensor._keras_mask = mask


def adds_up(metric: Any) -> bool:
    """Whether many batches at once give what one after another does, as with Keras's own metrics,
    which sum over samples. One that wraps a loss object or the user's code may not."""
    function = getattr(metric, "_fn", None)
    plain = function is None or (is_own(function) and hasattr(function, "__name__"))
    axis = getattr(metric, "_fn_kwargs", {}).get("axis", getattr(metric, "axis", -1))
    return is_own(type(metric)) and plain and axis in (-1, None)


def is_accuracy(metric: Any, kind: str) -> bool:
    """`kind` is the name of Keras's function, or empty. Keras 2's classes wrap its "matches"."""
    name = getattr(getattr(metric, "_fn", None), "__name__", "").replace("matches", "accuracy")
    settings = getattr(metric, "_fn_kwargs", {})
    return bool(kind) and name == kind and adds_up(metric) and settings in ({}, {"threshold": 0.5})


class Scores:
    """Of one pass over some data."""

    def __init__(self, model: Any, described: Any, outputs: list[dict[str, Any]]) -> None:
        self.model, self.described, self.outputs = model, described, outputs
        self.keras_2 = is_keras_2(model)
        self.compiled = is_compiled(model)
        self.own_code = is_overridden(model, "compute_metrics")
        self.needs_outputs = self.compiled  # at least until the metrics are built
        self.merges = False
        self.accuracy: Any = None  # the one metric, if the ranks' sums are enough for it
        self.template: Logs | None = None
        self.set_mask = getattr(inner_module(model, "backend"), "set_keras_mask", attach_mask)
        self.updates = 0
        self.traced: Any = None
        self.reset()

    @property
    def container(self) -> Any:
        return self.model.compiled_metrics if self.keras_2 else self.model._compile_metrics

    def reset(self) -> None:
        self.sums = {"samples": 0.0, "loss": 0.0, "correct": 0.0, "judged": 0.0}
        self.output_losses = [0.0] * len(self.outputs)
        self.output_weight = 0
        self.returned: Logs | None = None
        self.model.reset_metrics()

    def add_sums(self, answer: dict[str, Any]) -> None:
        for name in self.sums:
            self.sums[name] += number(answer[name])

    def add_output_losses(self, sums: list[Any], steps: list[int], sizes: list[int]) -> None:
        """The ranks took batches of `sizes` in these steps, and have a sum for each output of each.

        In TensorFlow's graphs Keras 3 knows no batch's size here, and counts them all alike."""
        graphs = steps_in_graphs(self.model)
        rows = iter(zip(steps, zip(*[map(number, sums)] * len(self.outputs))))
        for size in sizes if sums else ():
            weight, left = 1 if graphs and not self.keras_2 else size, size
            self.output_weight += weight
            while left:
                samples, losses = next(rows)
                left -= samples
                for port, loss in enumerate(losses):
                    self.output_losses[port] += loss / size * weight

    @property
    def loss(self) -> float:
        return self.sums["loss"] / max(self.sums["samples"], 1)

    @property
    def plain_accuracy(self) -> float | None:
        return self.sums["correct"] / self.sums["judged"] if self.sums["judged"] else None

    def update_metrics(self, x: Any, y: Any, outputs: Any, masks: Any, weights: Any) -> Any:
        for port, mask in masks.items():
            self.set_mask(flatten(outputs)[port], mask)
        if self.own_code:
            return self.model.compute_metrics(x, y, outputs, weights)
        if self.container is not None:
            self.container.update_state(y, outputs, weights)
        return None

    def build(self, y: Any, outputs: Any, weights: Any) -> None:
        """From one batch, which then decides what the others need."""
        if self.keras_2 and not self.model.compiled_loss.built:
            self.model.compiled_loss.build(outputs)
        elif not self.keras_2 and self.model._compile_loss and not self.model._compile_loss.built:
            self.model._compile_loss(y, outputs, weights)
        self.template = dict.fromkeys(self.model.get_metrics_result())
        metrics = [] if self.container is None else self.container.metrics
        by_sample = all(len(output.shape) > 1 for output in leaves(outputs))
        self.merges = by_sample and not self.own_code and all(map(adds_up, metrics))
        if self.merges and len(metrics) == len(self.outputs) == 1 and not self.is_weighted():
            (metric,) = metrics
            if is_accuracy(metric, self.outputs[0]["accuracy"]) and metric.name in self.template:
                self.accuracy = metric
        self.needs_outputs = self.own_code or (bool(metrics) and self.accuracy is None)

    def update(self, *arguments: Any) -> Any:
        """TensorFlow's graphs are quicker, but take as long to trace as some updates do."""
        self.updates += 1
        if self.updates == EAGER_UPDATES and steps_in_graphs(self.model):
            tensorflow = importlib.import_module("tensorflow")
            self.traced = tensorflow.function(self.update_metrics, reduce_retracing=True)
        return (self.traced or self.update_metrics)(*arguments)

    def is_weighted(self) -> bool:
        return bool(leaves(self.container._user_weighted_metrics))

    def add_outputs(
        self, samples: Samples, outputs: list[Any], masks: dict[int, Any], sizes: list[int]
    ) -> None:
        """Of consecutive batches of these sizes."""
        given = (samples.x if self.own_code else None, samples.y, self.described.outputs(outputs))
        whole = (*given, masks, samples.sample_weight)
        first, convert = 0, functools.partial(to_tensor, self.model)
        for size in [sum(sizes)] if self.merges else sizes:
            rows, first = slice(first, first + size), first + size
            x, y, found, shown, weights = map_leaves(convert, map_leaves(itemgetter(rows), whole))
            self.returned = self.update(x, y, found, shown, weights)
            if self.template is None:
                self.build(y, found, weights)

    def from_sums(self) -> Logs:
        logs = {"loss": self.loss}
        for port, name in self.described.loss_names.items():
            if name != "loss" and name in (self.template or ()):
                logs[name] = self.output_losses[port] / max(self.output_weight, 1)
        if self.accuracy is not None:
            logs[self.accuracy.name] = self.plain_accuracy or 0.0
        return logs

    def logs(self) -> Logs:
        known = self.from_sums()
        if self.template is None or known.keys() == self.template.keys() and not self.own_code:
            return {name: known[name] for name in self.template or known}
        results = self.model.get_metrics_result() if self.returned is None else self.returned
        arrays = {name: to_numpy(known.get(name, value)) for name, value in results.items()}
        return {name: array if array.ndim else float(array) for name, array in arrays.items()}

    def settle(self) -> None:
        """Leaves the model's trackers as Keras would."""
        known = self.from_sums()
        for metric in [*self.model.metrics, *filter(None, [self.accuracy])]:
            if metric.name in known and is_own(type(metric)) and hasattr(metric, "total"):
                metric.total.assign(known[metric.name] * self.sums["samples"])
                metric.count.assign(self.sums["samples"])
