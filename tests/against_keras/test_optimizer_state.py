"""Keras trains, the commands go on from its file, and Keras goes on from theirs."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from live_support import Case, keras, needs_keras_2, tf_keras

STEPS = 3  # in each of the three turns
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 4, 4), dtype=np.float32)
Y = RANDOM.standard_normal((8, 4), dtype=np.float32)


def dense(K):
    """Equal shapes, so that slots in a wrong order would go unnoticed by all but the result."""
    L = K.layers
    inner = K.Sequential([K.Input((4,)), L.Dense(4, trainable=False), L.Dense(4, "tanh")])
    return K.Sequential([K.Input((4, 4)), L.GlobalAveragePooling1D(), L.Dense(4), inner])


def intricate(K):
    L, inputs = K.layers, K.Input((4, 4))
    shared = L.Dense(4, "tanh")
    x = L.MultiHeadAttention(2, 2)(shared(inputs), inputs)
    x = L.Attention(use_scale=True)([x, shared(x)])
    x = L.Bidirectional(L.GRU(2))(x)
    return K.Model(inputs, L.Dense(4)(L.BatchNormalization()(x)))


class Continuing(Case):
    K = keras

    def command(self, program, *words):
        words = [Path(os.environ["HPF_BIN"], program), *map(str, words), "--json"]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, timeout=300)
        self.assertEqual(done.returncode, 0, done.stderr)
        json.loads(done.stdout)
        return done.stderr

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        np.savez(self.folder / "data", x_train=X, y_train=Y)

    def turn(self, model):
        model.run_eagerly = True
        for _ in range(STEPS):
            model.train_on_batch(X, Y)
        return np.concatenate([w.ravel() for w in model.get_weights()])

    def commands(self, model, ending, *options):
        """Returns what they said. Weights alone are trained by a plan of the whole model."""
        whole = "keras" if ending == "weights.h5" else ending
        model.save(str(self.folder / f"first.{whole}"))
        given = []
        if whole != ending:
            model.save_weights(str(self.folder / f"first.{ending}"))
            given = ["--weights", f"first.{ending}"]
        pins = ["--batch", len(X), "--cores", 1, "--micro-batches", 1, "--samples", len(X)]
        said = self.command("hpf-tune", f"first.{whole}", *pins, *options)
        words = ["--data", "data.npz", "--epochs", STEPS, "--save", f"second.{ending}"]
        return said + self.command("hpf-run", "plan.db", *words, *given)

    def assert_continues(self, optimizer, ending, build=dense):
        self.K.utils.set_random_seed(1)
        model = build(self.K)
        model.compile(optimizer, "mean_squared_error")
        first = self.turn(model)
        self.assertIn(f"goes on after {STEPS} saved", self.commands(model, ending))
        self.turn(model)
        right = self.turn(model)
        path = str(self.folder / f"second.{ending}")
        if ending == "weights.h5":
            model.load_weights(path)
        else:
            model = self.K.models.load_model(path)
        self.assertEqual(int(model.optimizer.iterations.numpy()), 2 * STEPS)
        error = np.linalg.norm(self.turn(model) - right)
        self.assertLess(error, 1e-3 * np.linalg.norm(right - first))

    def assert_all_continue(self, optimizers, ending):
        for optimizer in optimizers:
            with self.subTest(optimizer.get_config()):
                self.assert_continues(optimizer, ending)


def usual(kinds):
    return [
        kinds.SGD(0.05),
        kinds.Adam(0.02, amsgrad=True),
        kinds.RMSprop(0.01, momentum=0.5, centered=True, epsilon=1e-3),
        kinds.Adagrad(0.05),
    ]


class Keras3(Continuing):
    def test_each_optimizer(self):
        kinds = keras.optimizers
        others = [
            kinds.Nadam(0.02),
            kinds.Adamax(0.02),
            kinds.Adadelta(1.0),
            kinds.RMSprop(0.01, centered=True),
        ]
        self.assert_all_continue(usual(kinds) + others, "keras")

    def test_weights_alone_with_a_schedule(self):
        rate = keras.optimizers.schedules.CosineDecay(0.05, 10)
        self.assert_continues(keras.optimizers.SGD(rate, 0.9), "weights.h5")

    def test_within_a_loss_scale_optimizer(self):
        scaling = keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(0.02))
        with self.assertWarnsRegex(UserWarning, "variable loading for optimizer 'loss_scale"):
            self.assert_continues(scaling, "keras")

    def test_layers_with_parts(self):
        self.assert_continues(keras.optimizers.Adam(0.02, epsilon=1e-3), "keras", intricate)

    def test_another_optimizer_starts_afresh_and_is_saved(self):
        model = dense(keras)
        model.compile(keras.optimizers.Adam(0.02), "mean_squared_error")
        self.turn(model)
        schedule = ["--lr", 0.02, "--warmup", 2, "--lr-schedule", "cosine:decay_steps=9"]
        said = self.commands(model, "keras", "--optimizer", "adamax:beta_1=0.5", *schedule)
        self.assertEqual(said.count("starts afresh"), 2)
        rate = keras.optimizers.schedules.CosineDecay(0.0, 9, warmup_target=0.02, warmup_steps=2)
        model.compile(keras.optimizers.Adamax(rate, 0.5), "mean_squared_error")
        self.turn(model)
        loaded = keras.models.load_model(self.folder / "second.keras")
        np.testing.assert_allclose(self.turn(loaded), self.turn(model), atol=1e-5)


@needs_keras_2
class Keras2(Continuing):
    K = tf_keras

    def test_each_optimizer(self):
        self.assert_all_continue(usual(tf_keras.optimizers), "h5")

    def test_legacy_optimizers(self):
        kinds = tf_keras.optimizers.legacy
        self.assert_all_continue(
            [*usual(kinds)[1:], kinds.Nadam(0.02), kinds.SGD(0.05, 0.9, decay=0.1)], "h5"
        )

    def test_layers_with_parts(self):
        self.assert_continues(tf_keras.optimizers.Adam(0.02, epsilon=1e-3), "h5", intricate)
