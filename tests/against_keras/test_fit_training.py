"""hpf.fit and Keras's fit give the same weights."""

import contextlib
import functools
import sqlite3
import tempfile
import warnings
from pathlib import Path

import numpy as np
from live_support import (
    ONE_CORE,
    Case,
    around,
    check,
    hpf,
    keras,
    needs_keras_2,
    noise,
    small,
    tf_keras,
)

X, Y = noise(80, 4), noise(80, 2)


class Training(Case):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)

    def fit(self, model, x=X, **options):
        options = {"database": self.folder / "costs.db", "tune_options": ONE_CORE, **options}
        return hpf.fit(model, x, Y, shuffle=False, verbose=False, **options)

    def assert_as_keras(self, model, train, x=X, epochs=1):
        initial, optimizer = model.get_weights(), model.optimizer
        fresh = type(optimizer).from_config(optimizer.get_config())
        train()
        trained = model.get_weights()
        model.set_weights(initial)
        model.optimizer = fresh
        model.fit(x, Y, epochs=epochs, shuffle=False, verbose=0)
        for got, expected in zip(trained, model.get_weights()):
            np.testing.assert_allclose(got, expected, atol=2e-5)
        self.assertFalse(np.allclose(trained[-1], initial[-1]))

    def test_the_default_batch_and_bytes_as_they_are(self):
        model, x = small(keras), (X > 0).astype(np.uint8) * 2
        self.assert_as_keras(model, lambda: self.assertEqual(self.fit(model, x).run["steps"], 3), x)

    def test_scale_among_the_run_options(self):
        model, x = small(keras), (X > 0).astype(np.uint8) * 255
        self.assert_as_keras(model, lambda: self.fit(model, x, run_options=["--scale"]), x / 255)

    def test_settings_that_changed_after_compile(self):
        model = around(keras, (4,), keras.layers.Dense(4, name="hidden"), loss="mae")
        model.compile("adam")
        model.get_layer("hidden").activation = keras.activations.tanh
        model.optimizer = keras.optimizers.LossScaleOptimizer(
            keras.optimizers.SGD(momentum=0.5), 8.0
        )
        model.optimizer.learning_rate = 0.2
        self.assert_as_keras(model, lambda: self.fit(model))

    def test_repeated_calls_after_keras_has_trained(self):
        model = small(keras)
        model.optimizer.iterations.assign(3)
        self.assert_as_keras(model, lambda: (self.fit(model), self.fit(model)), epochs=2)

    def test_stages_with_a_checkpoint_leave_only_their_own_runs(self):
        model, database = small(keras, "adam"), self.folder / "stages.db"
        options = {"checkpoint": self.folder / "stages", "resume": True, "database": database}
        self.assert_as_keras(
            model, lambda: [self.fit(model, epochs=total, **options) for total in (1, 2)], epochs=2
        )
        with contextlib.closing(sqlite3.connect(database)) as db:
            self.assertEqual(db.execute("SELECT kind FROM runs").fetchall(), [("training",)] * 2)

    def test_a_model_that_is_built_afresh_goes_on_from_the_checkpoint(self):
        model, options = small(keras, "adam"), {"checkpoint": self.folder / "again", "resume": True}

        def train():
            self.fit(model, **options)
            model.set_weights(small(keras).get_weights())
            self.fit(model, epochs=2, **options)

        self.assert_as_keras(model, train, epochs=2)

    def test_the_optimizer_keeps_the_digits_that_earlier_checkpoints_have(self):
        settings = check(small(keras, "adam")).lowered.header["optimizer"]
        self.assertEqual(settings["learning_rate"], float(np.float32(0.001)))

    def test_calls_continue_one_another(self):
        model = small(keras, "adam")
        self.assert_as_keras(model, lambda: (self.fit(model), self.fit(model)), epochs=2)

    def test_ctrl_c_leaves_the_weights_so_far_and_a_checkpoint(self):
        model, folder = small(keras), self.folder / "interrupted"
        initial = model.get_weights()

        def press(epoch, logs):
            raise KeyboardInterrupt

        hooks = [keras.callbacks.LambdaCallback(on_epoch_end=press)]
        with self.assertRaises(KeyboardInterrupt):
            self.fit(model, epochs=9, checkpoint=folder, callbacks=hooks)
        self.assertFalse(np.allclose(model.get_weights()[0], initial[0]))
        self.assertEqual([path.suffix for path in folder.iterdir()], [".ckpt"])
        with self.assertRaisesRegex(hpf.InputError, "already has checkpoints; pass resume=True"):
            self.fit(model, checkpoint=folder)
        history = self.fit(model, epochs=2, checkpoint=folder, resume=True)
        self.assertEqual(
            (history.epoch, len(history["loss"]), history.run["steps"]), ([0, 1], 2, 6)
        )

    def test_a_time_limit_warns(self):
        """The limit grows until it passes only after training has begun."""
        for seconds in (1, 4, 16, 64):
            limit = {"epochs": 10**7, "run_options": ["--time-limit", seconds]}
            with warnings.catch_warnings(record=True) as caught, contextlib.suppress(hpf.Error):
                warnings.simplefilter("always")
                history = self.fit(small(keras), **limit)
                break
        self.assertTrue(history.stopped)
        self.assertIn("stopped early", str(caught[-1].message))

    @needs_keras_2
    def test_keras_2_trains_what_was_trainable_at_compile(self):
        model = small(tf_keras, trainable=False)
        model.get_layer("hidden").trainable = True
        model.get_layer("head").trainable = False
        self.assert_as_keras(model, lambda: self.fit(model))
        self.assertFalse(model.get_layer("head").trainable)

    @needs_keras_2
    def test_batch_norm_that_still_measures_in_a_frozen_model(self):
        norm, inputs = tf_keras.layers.BatchNormalization(), tf_keras.Input((4,))
        dense = tf_keras.layers.Dense
        base = tf_keras.Model(inputs, dense(4)(norm(dense(4)(inputs))))
        base.trainable = False
        norm.trainable = base.layers[-1].trainable = True
        model = around(tf_keras, (4,), base)
        self.assert_as_keras(model, lambda: self.fit(model))

    @needs_keras_2
    def test_legacy_optimizers_add_epsilon_to_the_root(self):
        legacy = tf_keras.optimizers.legacy
        for optimizer in (
            legacy.RMSprop(0.01, epsilon=0.1),
            legacy.RMSprop(0.01, epsilon=0.1, centered=True),
            legacy.RMSprop(0.01, epsilon=0.1, momentum=0.5),
            legacy.Adagrad(0.1, epsilon=0.1),
        ):
            with self.subTest(str(optimizer.get_config())):
                model = small(tf_keras, optimizer)
                self.assert_as_keras(model, functools.partial(self.fit, model))
