#!/usr/bin/env python3
"""Time sequence models beside Keras on TensorFlow, and check the planner's prediction.

Needs Keras 3 on TensorFlow. Each model classifies 128 tokens from a vocabulary of 8,000 with Adam.

    transformer  4 encoder blocks of width 128, with 4 heads, 512 hidden units and dropout 0.1
    lstm, gru    two layers of 128 units, the first of them bidirectional
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import versus_keras
from keras import layers

TOKENS, VOCABULARY, CLASSES = 128, 8000, 10
WIDTH, HEADS, BLOCKS, DROPOUT = 128, 4, 4, 0.1


def transformer(x: Any) -> Any:
    for _ in range(BLOCKS):
        y = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(x, x)
        x = layers.LayerNormalization()(layers.Add()([x, layers.Dropout(DROPOUT)(y)]))
        y = layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, activation="gelu")(x))
        x = layers.LayerNormalization()(layers.Add()([x, layers.Dropout(DROPOUT)(y)]))
    return layers.GlobalAveragePooling1D()(x)


def recurrent(layer: Any, x: Any) -> Any:
    return layer(WIDTH)(layers.Bidirectional(layer(WIDTH, return_sequences=True))(x))


BODIES: dict[str, Callable[[Any], Any]] = {
    "transformer": transformer,
    "lstm": lambda x: recurrent(layers.LSTM, x),
    "gru": lambda x: recurrent(layers.GRU, x),
}


def write_model(name: str, folder: Path) -> Path:
    tokens = keras.Input((TOKENS,), dtype="int32")
    features = BODIES[name](layers.Embedding(VOCABULARY, WIDTH)(tokens))
    model = keras.Model(tokens, layers.Dense(CLASSES, activation="softmax")(features), name=name)
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy")
    path = folder / f"{name}.json"
    path.write_text(model.to_json())
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--models", nargs="+", choices=BODIES, default=list(BODIES))
    parser.add_argument("--batch", type=int, default=64, help="(64)")
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = [(name, write_model(name, Path(folder)), args.batch) for name in args.models]
        versus_keras.compare(cases, args.turns)


if __name__ == "__main__":
    main()
