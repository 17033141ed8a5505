"""Time a model from models.py with Keras on TensorFlow: keras_steps.py MODEL BATCH PRECISION"""

import sys

import keras
import numpy as np
from description import Description
from timing import report, time_steps


def main(description: Description, batch: int, precision: str) -> None:
    sys.setrecursionlimit(100_000)
    keras.config.set_dtype_policy("mixed_bfloat16" if precision == "bf16" else "float32")
    model = description.build_in(keras)
    rules = keras.optimizers
    optimizer = rules.Adam(1e-4) if description.uses_adam else rules.SGD(1e-4, momentum=0.9)
    model.compile(optimizer, "mse" if description.regresses else "sparse_categorical_crossentropy")
    dice = np.random.default_rng(0)
    x = dice.random((batch, *description.input_shape), np.float32)
    if description.vocabulary:
        x = dice.integers(description.vocabulary, size=x.shape, dtype=np.int32)
    y = dice.integers(description.outputs, size=batch)
    if description.regresses:
        y = dice.random((batch, description.outputs), np.float32)
    report(time_steps(lambda: model.train_on_batch(x, y)), batch, 1)


if __name__ == "__main__":
    main(Description(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
