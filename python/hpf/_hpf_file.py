"""Reads and writes the parts of a .hpf file, which docs/hpf-file.md describes."""

from __future__ import annotations

import json
import math
import os
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from ._commands import InputError

MARK = b"hpf model 1\n"


def write(path: str | os.PathLike[str], header: dict[str, Any], arrays: Iterable[Any]) -> None:
    import numpy as np

    with open(path, "wb") as file:
        file.write(MARK + json.dumps(header).encode() + b"\n")
        for array in arrays:
            data = np.ascontiguousarray(array, "<f4").data.cast("B") if np.size(array) else b""
            file.write(data)
            file.write(zlib.crc32(data).to_bytes(4, "little"))


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Leaves the file at the first weight's values."""
    try:
        header: dict[str, Any] = json.loads(
            file.readline() if file.readline(len(MARK)) == MARK else ""
        )
    except ValueError:
        raise InputError(f"{file.name} is not a .hpf file of this release") from None
    if not header.get("values"):
        raise InputError(f"{file.name} holds a model without weights")
    read_array(file, [header.get("constants", 0)])
    if header["optimizer"].get("table_steps"):
        read_array(file, [header["optimizer"]["table_steps"]])
    return header


def read_array(file: BinaryIO, shape: Sequence[int]) -> Any:
    import numpy as np

    data = file.read(4 * math.prod(shape))
    if file.read(4) != zlib.crc32(data).to_bytes(4, "little") or len(data) < 4 * math.prod(shape):
        raise InputError(f"{file.name} is damaged or cut off: an array does not match its checksum")
    return np.frombuffer(data, "<f4").reshape(shape)


def optimized(header: dict[str, Any]) -> set[int]:
    """The weights for which the optimizer keeps arrays. A batch norm's last two are statistics."""
    found = set()
    for unit in header["units"]:
        own = [] if unit.get("frozen") else unit.get("weights", [])
        for place in own[:-2] if unit["op"].endswith("batch_norm") else own:
            if not header["weights"][place].get("frozen"):
                found.add(header["weights"][place].get("copy_of", place))
    return found
