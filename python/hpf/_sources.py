"""Where a call's batches come from, in lots: consecutive batches that one order runs."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Union

from . import _samples, _streams
from ._commands import InputError
from ._nested import join_leaves, leaves
from ._samples import PART_BYTES, Samples

TRAIN, TEST, VALIDATION = range(3)  # the splits of a data set
OWN_FEED, VALIDATION_FEED, STREAM_FEED = range(3)  # the data sets that the ranks have open
LOT_S = 1.0  # long enough to hide what Python does for each, and short for a progress bar
KERAS_BATCH = 32


@dataclass
class Lot:
    step: int  # the number of its first batch in the epoch
    sizes: list[int]
    place: dict[str, Any]  # the members of the order that say where the samples are
    samples: Samples | None  # that the ranks' numbers refer to; None where Python has none
    is_spent: bool = False  # its files serve no later lot


@dataclass
class Stored:
    """A whole data set, in which the ranks find the samples: arrays, or the user's path."""

    samples: Samples | None
    batch: int | None  # None for the plan's
    size: int = 0
    feed: int = OWN_FEED
    split: int = TRAIN

    @property
    def steps(self) -> int | None:
        return -(-self.size // self.batch) if self.batch and self.size else None

    def lots(self, most_steps: Callable[[], int], epoch: int, position: int) -> Iterator[Lot]:
        batch = self.batch or KERAS_BATCH
        while position < self.size:
            firsts = range(position, self.size, batch)[: most_steps()]
            sizes = [min(batch, self.size - first) for first in firsts]
            place: dict[str, Any] = {
                "feed": self.feed,
                "split": self.split,
                "first": position,
                "epoch": epoch,
            }
            if self.feed != OWN_FEED:
                place["data"] = "validation"
            yield Lot(position // batch, sizes, place, self.samples)
            position += sum(sizes)


@dataclass
class Streamed:
    """Each lot is a small data set of its own, written while the ranks run those before it."""

    stream: _streams.Stream
    x: Any
    write: Callable[[Samples], Path] = field(init=False)
    shapes: list[tuple[int, ...]] | None = None
    taken: list[tuple[int, Samples]] = field(default_factory=list)  # for the next lot
    split: int = TRAIN  # as which the ranks read its data sets

    @property
    def steps(self) -> int | None:
        return self.stream.steps

    def batches(self, position: int) -> Iterator[tuple[int, Samples]]:
        for step, batch in enumerate(self.stream.epoch()):
            shapes = [array.shape[1:] for array in leaves(batch)]
            self.shapes = self.shapes or shapes
            _samples.refuse_other_shape(self.shapes, shapes)
            if position <= 0:
                yield step, batch
            position -= batch.size

    def take_lot(self, epoch: int) -> Lot:
        batches, self.taken = self.taken, []
        samples = Samples(*join_leaves([tuple(batch) for _, batch in batches]))
        step = batches[0][0]
        # To the ranks, the epoch is only what makes --flip and --shift differ from lot to lot.
        place = {"feed": STREAM_FEED, "data": self.write(samples).name, "epoch": epoch << 32 | step}
        place["split"] = self.split
        return Lot(step, [batch.size for _, batch in batches], place, samples, is_spent=True)

    def lots(
        self, most_steps: Callable[[], int], epoch: int, batches: Iterator[tuple[int, Samples]]
    ) -> Iterator[Lot]:
        """They start small, since the ranks wait for the first. While a batch is read, those before
        it may be taken away."""
        self.taken = []
        for count in itertools.count():
            end_s, room, found = time.monotonic() + LOT_S, PART_BYTES, False
            for step, batch in itertools.islice(batches, min(most_steps(), 2 ** min(count, 30))):
                self.taken.append((step, batch))
                room, found = room - batch.size * batch.bytes_each, True
                if room <= 0 or time.monotonic() > end_s:
                    break
            if not found:
                return
            if self.taken:
                yield self.take_lot(epoch)


Source = Union[Stored, Streamed]


@dataclass
class Reading:
    """The arguments of Keras that say how data is read."""

    batch_size: int | None
    steps: int | None
    shuffle: object = False
    class_weight: Mapping[int, float] | None = None
    workers: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0

    def __post_init__(self) -> None:
        self.batch_size = count_of("batch_size", self.batch_size)
        self.steps = None if self.steps == -1 else count_of("the number of steps", self.steps)


def count_of(name: str, value: Any) -> int | None:
    if value is None:
        return None
    if not hasattr(value, "__index__") and not isinstance(value, float) or value % 1 or value < 1:
        raise InputError(f"{name} must be a whole number from 1, not {value!r}")
    return int(value)


def is_path(x: Any) -> bool:
    return isinstance(x, (str, os.PathLike))


def stream_arrays(model: Any, samples: Samples, reading: Reading) -> Streamed:
    steps = reading.steps
    batch = reading.batch_size or (-(-samples.size // steps) if steps else KERAS_BATCH)
    adapter = _streams.adapt_arrays(model, samples, batch, reading.shuffle, reading.seed)
    return Streamed(_streams.Stream(model, adapter, steps), None)


def from_arrays(model: Any, samples: Samples, reading: Reading) -> Source:
    samples = samples.with_class_weights(reading.class_weight)
    if reading.steps or reading.shuffle == "batch":
        return stream_arrays(model, samples, reading)
    return Stored(samples, reading.batch_size, samples.size)


def find(
    model: Any, x: Any, y: Any, sample_weight: Any, reading: Reading, prefix: str = ""
) -> Source:
    if x is None:
        raise InputError(f"{prefix}x is missing; pass arrays, a stream or a data set's path")
    if not is_path(x) and not _streams.is_stream(x):
        return from_arrays(model, _samples.gather(model, x, y, sample_weight, prefix), reading)
    if y is not None or sample_weight is not None:
        kind = "a data set's path" if is_path(x) else f"a {type(x).__name__}"
        raise InputError(f"{kind} stands for y and sample_weight too")
    if not is_path(x):
        adapter = _streams.adapt(model, x, reading.shuffle, reading.workers)
        return Streamed(_streams.Stream(model, adapter, reading.steps, reading.class_weight, x), x)
    if not os.path.exists(x):
        raise InputError(f"there is no data set at {os.fspath(x)!r}")
    if reading.steps:
        raise InputError(
            "a data set's path takes no number of steps; run_options=['--steps', N] ends it"
        )
    return Stored(None, reading.batch_size)


def class_weights_for(x: Any, class_weight: Mapping[int, float] | None) -> str | None:
    """The ranks weigh a path's classes. Other samples get their weights here."""
    if class_weight and is_path(x):
        return ",".join(f"{int(label)}={float(weight)}" for label, weight in class_weight.items())
    return None


def example_of(source: Source) -> Samples | None:
    if isinstance(source, Streamed):
        return source.stream.example(source.x)
    return source.samples and source.samples.part(slice(source.batch or KERAS_BATCH))
