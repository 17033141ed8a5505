"""Shared by the tests of hpf.fit that need a real Keras. They take any backend."""

import contextlib
import os
import tempfile
import unittest
import warnings
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["XDG_CACHE_HOME"] = (_cache := tempfile.TemporaryDirectory()).name

import hpf
import keras
import numpy as np
from hpf import _model

tf = tf_keras = None
if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    with contextlib.suppress(ImportError):
        import tf_keras


needs_keras_2 = unittest.skipUnless(tf_keras, "needs tf_keras")
needs_tensorflow = unittest.skipUnless(tf, "needs Keras on TensorFlow")
ONE_CORE = ["--cores", "1"]


class Case(unittest.TestCase):
    def setUp(self):
        warnings.filterwarnings("ignore", module="keras|tf_keras")
        for library in filter(None, (keras, tf_keras)):
            library.utils.set_random_seed(1)

    def fit(self, model, *data, **options):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "hpf's outputs could not")
            return hpf.fit(model, *data, verbose=0, shuffle=False, tune_options=ONE_CORE, **options)

    def agrees(self, make, *data, **options):
        """Six steps move each weight as Keras's do, the last of each three on a short batch."""
        options = {"batch_size": 10, "epochs": 2, **options}
        right, model = make(), make()
        data = data or data_for(model)
        for each in (right, model):
            if not all(part.built for part in each._flatten_layers()):
                each.predict(data[0], batch_size=24, verbose=0)
        before = right.get_weights()
        model.set_weights(before)
        expected = right.fit(*data, verbose=0, shuffle=False, **options).history
        history = self.fit(model, *data, **options).history
        for first, last, weight in zip(before, right.get_weights(), model.weights):
            slack = 2e-3 * np.linalg.norm(last - first) + 1e-6 * last.size**0.5
            self.assertLess(np.linalg.norm(weight.numpy() - last), slack, weight.name)
        for key in set(expected) & {"loss", "val_loss"}:
            np.testing.assert_allclose(history[key], expected[key], rtol=1e-3, err_msg=key)
        return right, model


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, dtype=np.float32)


def data_for(model):
    return noise(24, *model.input_shape[1:]), noise(24, *model.output_shape[1:])


def around(K, shape, *layers, optimizer="sgd", loss="mse", dtype="float32"):
    """The layers, and then a head of two units."""
    x = inputs = K.Input(shape, dtype=dtype)
    for layer in layers:
        x = layer(x)
    model = K.Model(inputs, K.layers.Dense(2, name="head")(K.layers.Flatten()(x)))
    model.compile(optimizer, loss)
    return model


def small(K, optimizer="sgd", loss="mse", **settings):
    hidden = K.layers.Dense(4, **{"activation": "tanh", "name": "hidden", **settings})
    return around(K, (4,), hidden, optimizer=optimizer, loss=loss)


def check(model, *data, tune_options=()):
    """What hpf.fit does up to the end of its check, which must be complete."""
    x, y = data or data_for(model)
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.filterwarnings("error", "hpf's outputs could not")
        return _model.describe(model, (x, y, None), Path(folder), tune_options)
