"""Samples in the user's own structures, and as the data sets that the ranks read.

NumPy comes with Keras and not with this module, so it is imported only once there are arrays.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ._commands import InputError
from ._live import to_numpy
from ._nested import leaves, map_leaves

PART_BYTES = 16 << 20  # of samples that are copied or in flight at once
ROLES = ("x", "y", "w")  # of the files with inputs, targets and sample weights


class Samples(NamedTuple):
    x: Any
    y: Any = None
    sample_weight: Any = None

    @property
    def size(self) -> int:
        return int(leaves(self.x)[0].shape[0])

    @property
    def bytes_each(self) -> int:
        return sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in leaves(self))

    def part(self, rows: Any) -> Samples:
        return Samples(*map_leaves(lambda array: to_numpy(array[rows]), self))

    def parts(self) -> Iterator[Samples]:
        step = max(PART_BYTES // max(self.bytes_each, 1), 1)
        return (self.part(slice(first, first + step)) for first in range(0, self.size, step))

    def split(self, held_out: float) -> tuple[Samples, Samples]:
        """The last samples are held out, as in Keras."""
        at = math.floor(self.size * (1 - held_out))
        if not 0 < at < self.size:
            raise InputError(
                f"validation_split={held_out} leaves one side of {self.size} samples empty"
            )
        return (
            Samples(*map_leaves(lambda array: array[:at], self)),
            Samples(*map_leaves(lambda array: array[at:], self)),
        )

    def checked(self) -> Samples:
        counts = [array.shape[0] if array.shape else 0 for array in leaves(self)]
        if len(set(counts)) != 1 or not counts[0]:
            raise InputError(f"the arrays need one number of samples above 0, and have {counts}")
        return self

    def with_class_weights(self, class_weight: Mapping[int, float] | None) -> Samples:
        """A target is a class's number, or a row whose largest value marks it."""
        import numpy as np

        if not class_weight:
            return self
        if len(leaves(self.y)) != 1:
            raise InputError("class_weight needs a model with one output, and its targets")
        y = to_numpy(leaves(self.y)[0])
        if y.ndim > 1:
            y = y.argmax(-1) if y.shape[-1] > 1 else y[..., 0]
        classes, places = np.unique(np.round(y.astype(np.float64)), return_inverse=True)
        table = np.array([class_weight.get(int(each), 1) for each in classes], np.float32)
        weights = table[places].reshape(y.shape)
        for given in leaves(self.sample_weight):
            weights = weights * given.reshape((*given.shape, *[1] * y.ndim)[: y.ndim])
        return self._replace(sample_weight=weights)


def to_array(value: Any, role: str) -> Any:
    """A numpy.memmap stays on its disk, and a sparse matrix sparse."""
    import numpy as np

    if hasattr(value, "tocsr"):
        return value.tocsr()
    try:
        array = to_numpy(value)
        if array.dtype.kind == "O" and not isinstance(array.flat[0], (str, bytes)):
            array = array.astype(np.float32)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{role} is not an array of real numbers or of text: {error}") from None
    if array.dtype.kind == "c":
        raise InputError(f"{role} is not an array of real numbers")
    return array[:, None] if hasattr(value, "to_frame") else array  # a Series is a column


def to_arrays(value: Any, role: str, ports: int | None) -> Any:
    """A list is of samples, unless it has an array for each of the model's `ports`."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {key: to_arrays(item, f"{role}[{key!r}]", None) for key, item in value.items()}
    if isinstance(value, (list, tuple)) and value:
        of_arrays = any(getattr(leaf, "shape", ()) != () for leaf in leaves(value[:2]))
        if (of_arrays and (ports != 1 or len(value) == 1)) or 1 < len(value) == ports:
            items = [to_arrays(item, f"{role}[{at}]", None) for at, item in enumerate(value)]
            return items if isinstance(value, list) else tuple(items)
    return to_array(value, role)


def gather(model: Any, x: Any, y: Any, sample_weight: Any, prefix: str = "") -> Samples:
    inputs, outputs = (
        len(getattr(model, side, None) or ()) or None for side in ("inputs", "outputs")
    )
    return Samples(
        to_arrays(x, prefix + "x", inputs),
        to_arrays(y, prefix + "y", outputs),
        to_arrays(sample_weight, prefix + "sample_weight", outputs),
    ).checked()


def file_name(role: str, port: int, ports: int) -> str:
    return f"{role}_train_{port}.npy" if ports > 1 else f"{role}_train.npy"


def named_arrays(described: Any, samples: Samples) -> Iterator[tuple[str, Any]]:
    for role, arrays in zip(ROLES, described.arrays(*samples)):
        for port, array in enumerate(arrays or ()):
            if array is not None:
                yield file_name(role, port, len(arrays)), array


def write(folder: Path, described: Any, parts: Iterable[Samples], size: int) -> None:
    """A data set of `size` samples, of which one part at a time is in memory."""
    import numpy as np

    folder.mkdir()
    files, forms = {}, {}
    with contextlib.ExitStack() as stack:
        for part in parts:
            for name, array in named_arrays(described, part):
                if name not in files:
                    forms[name] = (array.shape[1:], array.dtype)
                    files[name] = stack.enter_context((folder / name).open("wb"))
                    header = {"descr": array.dtype.str, "shape": (size, *array.shape[1:])}
                    header["fortran_order"] = False
                    np.lib.format.write_array_header_1_0(files[name], header)
                shape, dtype = forms[name]
                refuse_other_shape(shape, array.shape[1:])
                files[name].write(np.ascontiguousarray(array, dtype).data)


def refuse_other_shape(first: object, later: object) -> None:
    if first != later:
        raise InputError(
            f"the samples of one batch have the shape {first}, and those of a later one {later}; "
            "hpf plans for one shape, so pad or resize them all to it"
        )
