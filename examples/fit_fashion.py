"""An ordinary Keras script that trains with hpf.fit. docs/walkthrough-fit.md explains it."""

import hpf
import keras
from keras import layers

keras.utils.set_random_seed(0)
(x, y), (x_test, y_test) = keras.datasets.fashion_mnist.load_data()


def stage(filters: int) -> list[layers.Layer]:
    return [
        layers.Conv2D(filters, 3, padding="same", use_bias=False),
        layers.BatchNormalization(momentum=0.9),
        layers.ReLU(),
        layers.MaxPooling2D(),
    ]


model = keras.Sequential(
    [
        keras.Input((28, 28)),
        layers.Rescaling(1 / 255),
        layers.Reshape((28, 28, 1)),
        *stage(16),
        *stage(32),
        layers.Flatten(),
        layers.Dropout(0.3),
        layers.Dense(64, activation="relu"),
        layers.Dense(10, activation="softmax"),
    ],
    name="fashion",
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
halve = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2 if epoch > 2 else rate)

hpf.fit(  # was: model.fit(x, y, ...), without the database
    model,
    x,
    y,
    batch_size=128,
    epochs=6,
    validation_split=0.1,
    callbacks=[halve],
    verbose=2,
    database="fashion.db",
)

loss, accuracy = model.evaluate(x_test, y_test, batch_size=500, verbose=0)
print(f"Test accuracy, as Keras computes it: {accuracy:.3f}")
model.save("fashion.keras")
