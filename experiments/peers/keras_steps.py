"""Train a model with Keras on TensorFlow, on synthetic data, when asked.

    keras_steps.py MODEL BATCH

After a first step, which traces the graph, it prints a line. Each line that it then reads is a
number of steps, and it answers with their median time.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np


def load(path: Path) -> Any:
    if path.suffix == ".json":
        return keras.models.model_from_json(path.read_text())
    return keras.models.load_model(path)


def vocabulary(model: Any) -> int:
    """The fewest rows that any embedding has."""
    layers = model._flatten_layers()
    return min(int(x.input_dim) for x in layers if isinstance(x, keras.layers.Embedding))


def draw_batch(model: Any, batch: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    inputs = [
        rng.integers(0, vocabulary(model), (batch, *x.shape[1:]), dtype=np.int32)
        if "int" in str(x.dtype)
        else rng.random((batch, *x.shape[1:]), dtype=np.float32)
        for x in model.inputs
    ]
    shape = (batch, *model.outputs[0].shape[1:])
    sparse = getattr(model.loss, "name", model.loss).startswith("sparse")
    targets = rng.integers(0, shape[-1], shape[:-1]) if sparse else rng.random(shape, np.float32)
    return inputs if len(inputs) > 1 else inputs[0], targets


def main() -> None:
    model = load(Path(sys.argv[1]))
    if not model.compiled:
        sys.exit(f"{sys.argv[1]} has no compile settings")
    x, y = draw_batch(model, int(sys.argv[2]))

    def time_step() -> float:
        start = time.perf_counter()
        model.train_on_batch(x, y)
        return time.perf_counter() - start

    print(json.dumps({"step_s": time_step()}), flush=True)
    for line in sys.stdin:
        step_s = statistics.median(time_step() for _ in range(int(line)))
        print(json.dumps({"step_s": step_s}), flush=True)


if __name__ == "__main__":
    main()
