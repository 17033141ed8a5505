#!/usr/bin/env python3
"""Run models from keras.applications, with random weights. Needs Keras 3 on TensorFlow.

    agree      hpf predicts what Keras does, and trains on two partitions without `ref` kernels
    fine-tune  a nested EfficientNetB0 on an image folder, frozen and then unfrozen

The status is 1 if one of them fails.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from commands import BIN, Record, print_table, query, run_json, tune

# With the side of the small images that `agree` uses.
MODELS = {
    "ResNet50": 64,
    "MobileNetV2": 64,
    "MobileNetV3Small": 64,
    "DenseNet121": 64,
    "InceptionV3": 107,
    "Xception": 71,
    "EfficientNetB0": 64,
}
CLASSES, SAMPLES, BATCH = 10, 16, 8
TOLERANCE = 1e-3
SMALL_PLAN = ("--batch", BATCH, "--norm-group", BATCH // 2, "--partitions", 2, "--replicas", 1)


def compiled(model: Any) -> Any:
    model.compile(keras.optimizers.SGD(0.001, momentum=0.9), "sparse_categorical_crossentropy")
    return model


def application(name: str, side: int, /, **options: object) -> Any:
    build = getattr(keras.applications, name)
    return build(weights=None, input_shape=(side, side, 3), **options)


def calibrate(model: Any, images: Any) -> None:
    """Gives each batch norm the statistics of these images.

    With the initial ones, activations fade or blow up with depth, and any two programs agree.
    """
    norms = [x for x in model.layers if isinstance(x, keras.layers.BatchNormalization)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 0.0
    model(images, training=True)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum


def run(database: Path, data: Path, *options: object) -> Record:
    return run_json([BIN / "hpf-run", database, "--data", data, "--json", *options])


def predict(database: Path, data: Path, *options: object) -> Any:
    outputs = database.with_suffix(".npy")
    run(database, data, "--predict", outputs, *options)
    return np.load(outputs)


def difference(actual: Any, expected: Any) -> float:
    """The largest, relative to how far the outputs differ between samples."""
    return float(np.abs(actual - expected).max() / np.ptp(expected, axis=0).max())


def reference_kernels(database: Path) -> int:
    """How many passes were timed on one of oneDNN's slow kernels of last resort."""
    sql = "SELECT count(*) FROM unit_costs WHERE implementation LIKE '%ref%'"
    return int(query(database, sql)[0][0])


def agree(name: str, folder: Path) -> tuple[list[object], bool]:
    side, rng = MODELS[name], np.random.default_rng(0)
    model = compiled(application(name, side, classes=CLASSES))
    images = rng.uniform(0, 255, (SAMPLES, side, side, 3)).astype(np.float32)
    calibrate(model, images)
    path, database, data = (folder / f"{name}.{ending}" for ending in ("keras", "db", "npz"))
    model.save(path)
    np.savez(data, x_train=images, y_train=rng.integers(0, CLASSES, SAMPLES))
    tune(path, database, *SMALL_PLAN)
    error = difference(predict(database, data), model(images, training=False).numpy())
    loss = run(database, data, "--save", folder / f"{name}.weights.h5")["loss"]
    slow = reference_kernels(database)
    ok = error <= TOLERANCE and math.isfinite(loss) and not slow
    return [name, f"{side}x{side}", f"{error:.1e}", f"{loss:.3f}", slow], ok


def check_agreement(args: argparse.Namespace, folder: Path) -> bool:
    results = [agree(name, folder) for name in args.models or MODELS]
    heading = ["model", "images", "difference from Keras", "loss", "ref kernels"]
    print_table(heading, [row for row, _ in results])
    return all(ok for _, ok in results)


def write_image_folder(folder: Path, side: int) -> tuple[Any, Any]:
    """Noise in which one colour, the class, is brighter."""
    rng = np.random.default_rng(0)
    labels = np.arange(96) % 3
    tints = 96 * np.eye(3)[labels, None, None]
    images = (rng.integers(0, 160, (len(labels), side, side, 3)) + tints).astype(np.uint8)
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        (folder / f"{label}/{i}.png").write_bytes(tf.io.encode_png(image).numpy())
    return images, labels


def train_stage(model: Any, rate: float, folder: Path, name: str) -> tuple[Any, Any]:
    """The model as Keras loads it afterwards, and what hpf predicts with the same file."""
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    start, database, end = (folder / f"{name}.{e}" for e in ("keras", "db", "trained.keras"))
    model.save(start)
    tune(start, database, *SMALL_PLAN)
    run(database, folder / "images", "--epochs", 3, "--save", end)
    return keras.models.load_model(end), predict(database, folder / "images.npz", "--weights", end)


def check_fine_tuning(_: argparse.Namespace, folder: Path) -> bool:
    name, layers = "EfficientNetB0", keras.layers
    images, labels = write_image_folder(folder / "images", MODELS[name])
    np.savez(folder / "images.npz", x_train=images, y_train=labels)
    base = application(name, MODELS[name], include_top=False, name="base")
    calibrate(base, images.astype(np.float32))
    head = [layers.GlobalAveragePooling2D(), layers.Dropout(0.2), layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input(images.shape[1:]), layers.RandomFlip(), base, *head])

    rows, ok = [], True
    for stage, rate in (("frozen", 1e-2), ("unfrozen", 1e-5)):
        base = model.get_layer("base")
        base.trainable = stage == "unfrozen"
        for layer in base.layers:
            if isinstance(layer, layers.BatchNormalization):
                layer.trainable = False  # as is usual, since fine-tuning batches are small
        model, outputs = train_stage(model, rate, folder, stage)
        pairs = zip(base.get_weights(), model.get_layer("base").get_weights(), strict=True)
        moved = sum(not np.array_equal(before, after) for before, after in pairs)
        expected = model(images, training=False).numpy()
        error, accuracy = difference(outputs, expected), np.mean(expected.argmax(-1) == labels)
        ok &= error <= TOLERANCE and moved == len(base.trainable_weights) and accuracy > 0.5
        counts = f"{moved} of {len(base.trainable_weights)}"
        rows.append([stage, counts, f"{accuracy:.0%}", f"{error:.1e}"])
    heading = ["base", "weights moved, of trainable", "accuracy in Keras", "difference from Keras"]
    print_table(heading, rows)
    return ok


def main() -> None:
    parts = {"agree": check_agreement, "fine-tune": check_fine_tuning}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", choices=MODELS)
    args = parser.parse_args()
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        failed = [part for part in args.parts if not parts[part](args, Path(folder))]
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
