"""Small scripts in the manner of Keras's examples. Each gets a Keras, a `fit` to call in place of
`model.fit`, and a NumPy generator, and returns the history."""

import numpy as np

SCRIPTS = []


def script(function=None, *, random=False, keras_2=False):
    """A `random` one draws numbers as it trains, so it cannot end on Keras's weights."""

    def note(function):
        function.random, function.keras_2 = random, keras_2
        SCRIPTS.append(function)
        return function

    return note(function) if function else note


def normal(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


def pictures(rng, count, side, channels=3):
    return rng.integers(0, 256, (count, side, side, channels)).astype("float32")


def sentences(rng, count, length, words):
    """Ids from 1, padded with zeros."""
    ids = rng.integers(1, words, (count, length))
    return ids * (np.arange(length) < rng.integers(2, length + 1, (count, 1)))
