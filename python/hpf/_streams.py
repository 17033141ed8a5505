"""Data that comes a batch at a time, divided into epochs as the model's Keras divides it."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ._commands import InputError
from ._live import backend_name, inner_module, is_keras_2, to_numpy
from ._nested import map_leaves
from ._samples import Samples

STREAMS = {"DatasetV2", "DataLoader", "MapDataset", "IterDataset"}  # tf.data, torch and Grain
RAN_OUT = (
    "Your input ran out of data; interrupting training. Make sure that your dataset or generator "
    "has a batch for each step, for example with .repeat()"
)


def is_stream(x: Any) -> bool:
    kinds = {base.__name__ for base in type(x).__mro__}
    return isinstance(x, Iterator) or hasattr(type(x), "on_epoch_end") or bool(kinds & STREAMS)


@dataclass
class Adapter:
    """What is used of Keras 3's data adapters, for the data that those do not serve."""

    get_numpy_iterator: Callable[[], Iterator[Any]]
    count: Callable[[], int | None] = lambda: None
    on_epoch_end: Callable[[], None] = lambda: None

    @property
    def num_batches(self) -> int | None:
        return self.count()


def adapt_arrays(model: Any, samples: Samples, batch: int, shuffle: object, seed: int) -> Adapter:
    """Keras 2 goes on into the next pass over the arrays, where Keras 3 ends the epoch."""
    import numpy as np

    firsts, random = range(0, samples.size, batch), np.random.default_rng(seed)

    def batches() -> Iterator[Samples]:
        for _ in itertools.count() if is_keras_2(model) else [0]:
            whole = shuffle and shuffle != "batch"
            order = random.permutation(samples.size) if whole else np.arange(samples.size)
            for rows in (order[first : first + batch] for first in firsts):
                yield samples.part(random.permutation(rows) if shuffle == "batch" else rows)

    return Adapter(batches, lambda: len(firsts))


def adapt_for_keras_2(model: Any, x: Any, shuffle: bool, workers: Mapping[str, Any]) -> Adapter:
    """Its own adapters go through tf.data, which would replace a generator's exceptions."""
    if hasattr(x, "on_epoch_end"):
        adapters = inner_module(model, "engine.data_adapter")
        own = adapters.KerasSequenceAdapter(x, shuffle=shuffle)
        settings = {"workers": 1, "use_multiprocessing": False, "max_queue_size": 10, **workers}
        return Adapter(own._handle_multiprocessing(x, **settings), x.__len__, own.on_epoch_end)
    size = int(x.cardinality()) if hasattr(x, "cardinality") else -1
    return Adapter(lambda: iter(x), lambda: size if size >= 0 else None)


def adapt(model: Any, x: Any, shuffle: object, workers: Mapping[str, Any]) -> Any:
    has_order = hasattr(x, "on_epoch_end") and getattr(x, "num_batches", 1) is not None
    shuffles = bool(shuffle) and has_order
    if is_keras_2(model):
        return adapt_for_keras_2(model, x, shuffles, workers)
    if workers:
        raise InputError(f"Keras 3 takes {', '.join(workers)} as arguments of the PyDataset")
    adapters = inner_module(model, "trainers.data_adapters")
    own = adapters.get_data_adapter(x, shuffle=shuffles)
    if type(own).__name__ == "TorchDataLoaderAdapter":  # it takes a lone tensor apart
        return Adapter(x.__iter__, lambda: own.num_batches)
    return own


class Stream:
    """`steps` is an epoch's length, or None for all the data."""

    def __init__(
        self,
        model: Any,
        adapter: Any,
        steps: int | None,
        class_weight: Mapping[int, float] | None = None,
        x: Any = None,
    ) -> None:
        self.keras_2 = is_keras_2(model)
        self.adapter = adapter
        self.asked = steps
        is_tf_data = hasattr(x, "cardinality") and backend_name(model) == "tensorflow"
        self.tf_data = x if is_tf_data else None
        self.class_weight = class_weight
        self.only_inputs = False
        self.batches: Iterator[Any] | None = None
        self.taken = 0  # from those
        self.found: int | None = None  # the length of data that does not tell it
        self.exhausted = False  # Keras 2 then trains no more
        self.watch: Callable[..., None] = lambda hook: hook()  # calls the user's code

    @property
    def steps(self) -> int | None:
        return self.asked or self.adapter.num_batches or self.found

    def standardize(self, batch: Any) -> Samples:
        parts = tuple(batch) if isinstance(batch, (list, tuple)) else (batch,)
        if not 1 <= len(parts) <= len(Samples._fields):
            raise InputError("a batch must be x, (x,), (x, y) or (x, y, sample_weight)")
        samples = Samples(*map_leaves(to_numpy, parts[:1] if self.only_inputs else parts))
        return samples.checked().with_class_weights(self.class_weight)

    def example(self, x: Any) -> Samples:
        """The first batch, which is not lost."""
        if hasattr(x, "on_epoch_end"):
            return self.standardize(x[0])
        batches = self.adapter.get_numpy_iterator()
        for first in batches:
            self.batches = itertools.chain([first], batches)
            return self.standardize(first)
        raise InputError("the data has no batch")

    def restart(self) -> None:
        """As Keras does before it trains, and before each evaluation."""
        if self.taken:
            self.batches, self.taken = None, 0
        if not self.keras_2:
            self.end_epoch()
        elif self.asked in (None, self.adapter.num_batches):
            self.drop_a_pass()

    def drop_a_pass(self) -> None:
        """Keras begins some that it never reads, and each draws a shuffled data set's order."""
        if self.tf_data is not None:
            iter(self.tf_data)

    def begin_epoch(self) -> None:
        if hasattr(self.adapter, "on_epoch_begin"):
            self.watch(self.adapter.on_epoch_begin)

    def epoch(self) -> Iterator[Samples]:
        if self.batches is None:
            self.batches, self.taken = self.adapter.get_numpy_iterator(), 0
        size, done = self.adapter.num_batches, 0
        limit = self.asked or size
        for batch in itertools.islice(self.batches, limit):
            done, self.taken = done + 1, self.taken + 1
            yield self.standardize(batch)
        ran_out = done < (limit or self.found or 0)
        if ran_out:
            warnings.warn(RAN_OUT, stacklevel=2)
        self.exhausted = self.keras_2 and ran_out
        self.found = self.found or done
        if not self.keras_2 and not self.asked and done == size:
            self.drop_a_pass()
        if not self.asked or ran_out or self.is_due_to_restart(size):
            self.batches = None

    def is_due_to_restart(self, size: int | None) -> bool:
        """After an epoch of a length that was asked for."""
        if not self.keras_2:
            return self.taken == size
        return self.asked == size or self.adapter.on_epoch_end is not Adapter.on_epoch_end

    def end_epoch(self) -> None:
        """Once the epoch's batches have been used."""
        self.watch(self.adapter.on_epoch_end)

    def close(self) -> None:
        """Ends a PyDataset's workers."""
        owner = getattr(self.adapter.on_epoch_end, "__self__", None)
        enqueuer = getattr(owner, "enqueuer", None) or getattr(owner, "_enqueuer", None)
        if enqueuer and enqueuer.is_running():
            enqueuer.stop()
        self.batches = None


def workers_given(queue: int | None, workers: int | None, processes: bool | None) -> dict[str, Any]:
    """Keras 2's arguments for reading a Sequence."""
    named = {"max_queue_size": queue, "workers": workers, "use_multiprocessing": processes}
    return {name: value for name, value in named.items() if value is not None}
