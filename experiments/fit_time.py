#!/usr/bin/env python3
"""Time an epoch of Fashion-MNIST under hpf.fit and model.fit. Needs Keras 3, and the module hpf."""

import gzip
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hpf
import keras
import numpy as np
from commands import ROOT, print_table


def training_set() -> tuple[Any, Any]:
    fetch = [ROOT / "examples/fashion-mnist", ROOT / "build/experiments/fashion-mnist"]
    folder = Path(subprocess.check_output(fetch, text=True).strip())

    def read(name: str, header_bytes: int) -> Any:
        content = gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    images = read("images-idx3", 16).reshape(-1, 28, 28, 1)
    return images / np.float32(255), read("labels-idx1", 8)


def new_model() -> Any:
    model = keras.models.model_from_json((ROOT / "examples/fashion_cnn.json").read_text())
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def seconds(fit: Callable[..., object], *arguments: object) -> str:
    start = time.perf_counter()
    fit(*arguments, verbose=0)
    return f"{time.perf_counter() - start:.1f}"


def main() -> None:
    x, y = training_set()
    model = new_model()
    rows = [
        ["`hpf.fit` for an epoch of Fashion-MNIST, tuning included", seconds(hpf.fit, model, x, y)],
        ["`model.fit` for the same", seconds(new_model().fit, x, y)],
        ["a further `hpf.fit` on 640 samples", seconds(hpf.fit, model, x[:640], y[:640])],
    ]
    print_table(["call", "seconds"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["XDG_CACHE_HOME"] = empty
        main()
