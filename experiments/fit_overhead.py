#!/usr/bin/env python3
"""What a script's conveniences cost under hpf.fit, in turns. Needs Keras 3 on TensorFlow, and hpf.

blocks  a Transformer of custom layers against the same one of plain layers
extras  ResNet-20 from tf.data, with metrics and callbacks, against arrays with none
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hpf
import keras
import numpy as np
import tensorflow as tf
from keras import callbacks, layers

Turn = Callable[[], tuple[float, float]]
RANDOM = np.random.default_rng(0)
TOKENS, VOCABULARY, CLASSES = 128, 8000, 10
WIDTH, HEADS, BLOCKS, DROPOUT = 128, 4, 4, 0.1


class Block(layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.attend = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)
        self.feed = keras.Sequential([layers.Dense(4 * WIDTH, "gelu"), layers.Dense(WIDTH)])
        self.norms = [layers.LayerNormalization() for _ in range(2)]
        self.drops = [layers.Dropout(DROPOUT) for _ in range(2)]

    def call(self, x: Any, training: bool = False) -> Any:
        x = self.norms[0](x + self.drops[0](self.attend(x, x), training=training))
        return self.norms[1](x + self.drops[1](self.feed(x), training=training))


def of_layers(x: Any) -> Any:
    for _ in range(BLOCKS):
        y = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(x, x)
        x = layers.LayerNormalization()(layers.Add()([x, layers.Dropout(DROPOUT)(y)]))
        y = layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, "gelu")(x))
        x = layers.LayerNormalization()(layers.Add()([x, layers.Dropout(DROPOUT)(y)]))
    return layers.GlobalAveragePooling1D()(x)


def of_blocks(x: Any) -> Any:
    for _ in range(BLOCKS):
        x = Block()(x)
    return layers.GlobalAveragePooling1D()(x)


def turn(model: Any, x: Any, y: Any, listeners: list[Any], **options: Any) -> Turn:
    """It gives the seconds of an epoch with its callbacks, and Python's CPU time in that."""

    def run() -> tuple[float, float]:
        clocks: list[Any] = []

        def read(*_: object) -> None:
            clocks.append(np.array([time.perf_counter(), time.process_time()]))

        timer = callbacks.LambdaCallback(on_epoch_begin=read, on_epoch_end=read)
        hpf.fit(model, x, y, callbacks=[*listeners, timer], verbose=0, **options)
        seconds, in_python = clocks[1] - clocks[0]
        return seconds, in_python

    return run


def blocks(samples: int, _: Path) -> list[Turn]:
    data = RANDOM.integers(0, VOCABULARY, (samples, TOKENS)), RANDOM.integers(0, CLASSES, samples)
    turns = []
    for body in (of_layers, of_blocks):
        tokens = keras.Input((TOKENS,), dtype="int32")
        features = body(layers.Embedding(VOCABULARY, WIDTH)(tokens))
        model = keras.Model(tokens, layers.Dense(CLASSES, "softmax")(features))
        model.compile("adam", "sparse_categorical_crossentropy")
        turns.append(turn(model, *data, [], batch_size=32))
    return turns


def resnet20() -> Any:
    def conv(x: Any, filters: int, size: int, stride: int = 1) -> Any:
        return layers.Conv2D(filters, size, stride, "same")(x)

    def norm(x: Any) -> Any:
        return layers.BatchNormalization()(x)

    images = keras.Input((28, 28, 1))
    x = layers.ReLU()(norm(conv(images, 16, 3)))
    for filters in [16] * 3 + [32] * 3 + [64] * 3:
        stride = filters // x.shape[-1]
        y = norm(conv(layers.ReLU()(norm(conv(x, filters, 3, stride))), filters, 3))
        x = layers.ReLU()(layers.Add()([conv(x, filters, 1, 2) if stride > 1 else x, y]))
    return keras.Model(images, layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(x)))


def extras(samples: int, folder: Path) -> list[Turn]:
    data = RANDOM.random((samples, 28, 28, 1), np.float32), RANDOM.integers(0, 10, samples)
    plain, rich = resnet20(), resnet20()
    plain.compile("sgd", "sparse_categorical_crossentropy")
    metrics = ["accuracy", keras.metrics.SparseTopKCategoricalAccuracy()]
    rich.compile("sgd", "sparse_categorical_crossentropy", metrics=metrics)
    stream = tf.data.Dataset.from_tensor_slices(data).shuffle(1024).batch(128).prefetch(2)
    listeners = [
        callbacks.EarlyStopping("loss", patience=3, restore_best_weights=True),
        callbacks.ReduceLROnPlateau("loss"),
        callbacks.ModelCheckpoint(folder / "model.keras"),
        callbacks.CSVLogger(folder / "log.csv"),
    ]
    return [turn(plain, *data, [], batch_size=128), turn(rich, stream, None, listeners)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["blocks", "extras"])
    parser.add_argument("--samples", type=int, default=60000, help="in an epoch (60000)")
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        plain, other = {"blocks": blocks, "extras": extras}[args.part](args.samples, Path(folder))
        ratios = []
        for _ in range(args.turns):
            first, second = plain(), other()
            ratios.append(second[0] / first[0])
            print(
                f"plain {first[0]:.2f} s ({first[1]:.2f} s in Python), "
                f"{args.part} {second[0]:.2f} s ({second[1]:.2f} s)",
                flush=True,
            )
    print(f"ratio {statistics.median(ratios):.3f}, from {min(ratios):.3f} to {max(ratios):.3f}")


if __name__ == "__main__":
    main()
