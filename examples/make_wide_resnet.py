"""Write wide_resnet.json, a Wide ResNet 28-10 for Fashion-MNIST. Needs Keras 3.

The network is that of Zagoruyko and Komodakis, arXiv:1605.07146.
"""

# Keras has no type information, and need not be installed where this is checked.
# mypy: disable-error-code="import-not-found, import-untyped"

import math
from pathlib import Path

import keras
from keras import layers

SAMPLES, BATCH, EPOCHS, WARMUP_EPOCHS = 60_000, 512, 200, 5


def conv(filters: int, size: int, stride: int = 1) -> layers.Layer:
    return layers.Conv2D(
        filters, size, stride, "same", use_bias=False, kernel_initializer="he_normal"
    )


def norm_relu(x: keras.KerasTensor) -> keras.KerasTensor:
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def block(x: keras.KerasTensor, filters: int, stride: int) -> keras.KerasTensor:
    y = norm_relu(x)
    shortcut = x if x.shape[-1] == filters else conv(filters, 1, stride)(y)
    y = conv(filters, 3)(norm_relu(conv(filters, 3, stride)(y)))
    return layers.Add()([shortcut, y])


def build() -> keras.Model:
    images = keras.Input((28, 28, 1))
    x = conv(16, 3)(images)
    for filters, first_stride in ((160, 1), (320, 2), (640, 2)):
        for stride in (first_stride, 1, 1, 1):
            x = block(x, filters, stride)
    x = layers.GlobalAveragePooling2D()(norm_relu(x))
    model = keras.Model(images, layers.Dense(10, activation="softmax")(x), name="wide_resnet")

    steps = math.ceil(SAMPLES / BATCH)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0,
        decay_steps=(EPOCHS - WARMUP_EPOCHS) * steps,
        warmup_target=0.2,
        warmup_steps=WARMUP_EPOCHS * steps,
    )
    model.compile(
        optimizer=keras.optimizers.SGD(rate, momentum=0.9, nesterov=True, weight_decay=5e-3),
        loss="sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


if __name__ == "__main__":
    Path(__file__).with_name("wide_resnet.json").write_text(build().to_json() + "\n")
