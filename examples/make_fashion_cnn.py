"""Write fashion_cnn.json, a small CNN for Fashion-MNIST. Needs Keras 3."""

# Keras has no type information, and need not be installed where this is checked.
# mypy: disable-error-code="import-not-found, import-untyped"

from pathlib import Path

import keras
from keras import layers


def stage(filters: int) -> list[layers.Layer]:
    return [
        layers.Conv2D(filters, 3, padding="same", use_bias=False),
        layers.BatchNormalization(momentum=0.9),
        layers.ReLU(),
        layers.MaxPooling2D(),
    ]


def build() -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            *stage(16),
            *stage(32),
            layers.Flatten(),
            layers.Dense(64, activation="relu"),
            layers.Dense(10, activation="softmax"),
        ],
        name="fashion_cnn",
    )
    # hpf takes the optimizer and the loss from the file.
    model.compile(
        optimizer=keras.optimizers.SGD(learning_rate=0.02, momentum=0.9),
        loss="sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


if __name__ == "__main__":
    Path(__file__).with_name("fashion_cnn.json").write_text(build().to_json() + "\n")
