#!/usr/bin/env python3
"""Train a small decoder in float32 and in bfloat16, from the same weights and batches.

Needs Keras 3 and the module hpf. Every product that has a bfloat16 kernel runs on it, emulated
where the processor lacks the instructions.

In the data, four tokens in five follow from the token three places back, and the others are random.
"""

import argparse
import math
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

import hpf
import keras
import numpy as np
from keras import layers

TOKENS, VOCABULARY, BACK, NOISE = 24, 32, 3, 0.2
WIDTH, HEADS, BLOCKS, BATCH = 32, 2, 2, 32
BF16 = ["--precision", "bf16", "--kernels", "bf16"]


def sentences(count: int, seed: int) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    ids = random.integers(0, VOCABULARY, (count, TOKENS + 1))
    for place in range(BACK, TOKENS + 1):
        follows = random.random(count) > NOISE
        ids[follows, place] = (5 * ids[follows, place - BACK] + 1) % VOCABULARY
    return ids[:, :-1], ids[:, 1:]


def least_loss() -> float:
    other = NOISE / VOCABULARY
    right = 1 - NOISE + other
    entropy = -right * math.log(right) - (VOCABULARY - 1) * other * math.log(other)
    return ((BACK - 1) * math.log(VOCABULARY) + (TOKENS - BACK + 1) * entropy) / TOKENS


def decoder() -> Any:
    ids = keras.Input((TOKENS,), dtype="int32")
    places = keras.ops.cumsum(keras.ops.ones_like(ids), axis=1) - 1
    x = layers.Embedding(VOCABULARY, WIDTH)(ids) + layers.Embedding(TOKENS, WIDTH)(places)
    for _ in range(BLOCKS):
        y = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(y, y, use_causal_mask=True)
        y = layers.Dense(4 * WIDTH, "gelu")(layers.LayerNormalization()(x))
        x += layers.Dense(WIDTH)(y)
    return keras.Model(ids, layers.Dense(VOCABULARY)(layers.LayerNormalization()(x)))


def train(options: list[str], steps: int, seed: int, database: Path) -> tuple[float, int]:
    """The loss on other sentences, and how many units multiplied in bfloat16."""
    keras.utils.set_random_seed(seed)
    model = decoder()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(5e-3, steps)), loss)
    history = hpf.fit(
        model,
        *sentences(steps * BATCH, seed),
        batch_size=BATCH,
        validation_data=sentences(2048, seed + 1000),
        verbose=0,
        seed=seed,
        database=database,
        tune_options=["--cores", "1", *options],
    )
    query = "SELECT sum(forward_kernel GLOB '*bf16') FROM plan_units WHERE plan_id = ?"
    (units,) = sqlite3.connect(database).execute(query, [history.plan["plan_id"]]).fetchone()
    return history.history["val_loss"][-1], units


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=800, help="(800)")
    parser.add_argument("--seeds", type=int, default=2, help="(2)")
    args = parser.parse_args()
    print(f"Guessing has a loss of {math.log(VOCABULARY):.4f}, and the best is {least_loss():.4f}.")
    for seed in range(args.seeds):
        with tempfile.TemporaryDirectory() as folder:
            exact, _ = train([], args.steps, seed, Path(folder, "float32.db"))
            rounded, units = train(BF16, args.steps, seed, Path(folder, "bf16.db"))
        print(
            f"Seed {seed}: {exact:.5f} in float32, and {rounded:.5f} with {units} units in bf16, "
            f"which is {rounded / exact - 1:+.3%}."
        )


if __name__ == "__main__":
    main()
