"""Callbacks see and change under hpf.fit what they do under Keras's fit."""

import contextlib
import csv
import io
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from hpf import _job, _ranks
from live_support import around, hpf, keras, needs_keras_2, small, tf_keras
from twins import CLASSES, LIBRARIES, Twins, X, Y, classifier


class Callbacks(Twins):
    def test_keras_own(self):
        def script(K, fit):
            model, C = classifier(K, metrics=["accuracy"]), K.callbacks
            with tempfile.TemporaryDirectory() as name:
                callbacks = [
                    C.ReduceLROnPlateau(patience=1, factor=0.5, min_delta=10),
                    C.EarlyStopping(patience=3, min_delta=10, restore_best_weights=True),
                    C.ModelCheckpoint(name + "/{epoch}.weights.h5", save_weights_only=True),
                    C.CSVLogger(name + "/log.csv"),
                    C.TerminateOnNaN(),
                ]
                fit(model, X, CLASSES, 8, 9, callbacks=callbacks, validation_split=0.2)
                model.load_weights(name + "/2.weights.h5")
                rows = list(csv.DictReader(Path(name, "log.csv").read_text().splitlines()))
            return model.get_weights(), [{key: float(row[key]) for key in row} for row in rows]

        self.assert_as_keras(script)

    def test_batches_that_read_and_change_weights_set_the_rate_and_stop(self):
        def script(K, fit):
            model, seen = small(K, "adam"), []
            kernel = model.get_layer("head").kernel

            def before(batch, logs):
                model.optimizer.learning_rate.assign(0.01 * (batch + 1))

            def after(batch, logs):
                seen.append([batch, dict(logs), int(model.optimizer.iterations.numpy())])
                if batch == 1:
                    seen.append(model.predict(X[:2], verbose=0))
                if batch == 2:
                    kernel.assign(kernel * 0.5)
                model.stop_training = len(seen) > 9

            hooks = K.callbacks.LambdaCallback()
            hooks.on_train_batch_begin, hooks.on_train_batch_end = before, after
            fit(model, X, Y, 8, 3, callbacks=[hooks])
            return seen

        self.assert_as_keras(script)

    def test_a_variable_that_belongs_to_no_layer(self):
        def script(K, fit):
            factor = K.Variable(0.5, trainable=False) if K is keras else K.backend.variable(0.5)
            model = small(K, loss=lambda truth, guess: (truth - guess) ** 2 * factor)
            anneal = K.callbacks.LambdaCallback(lambda epoch, logs: factor.assign(epoch + 1.0))
            fit(model, X, Y, 8, 2, callbacks=[anneal])
            return [factor.numpy()]

        if keras.backend.backend() == "jax":
            self.skipTest("Keras's compiled step keeps the first value")
        self.assert_as_keras(script)

    @unittest.skipUnless(keras.backend.backend() == "torch", "needs torch")
    def test_weights_as_torch_reaches_them(self):
        def script(K, fit):
            model, seen = small(K), []
            kernel = model.get_layer("head").kernel.value

            def look(epoch, logs):
                seen.append([each.numpy().copy() for each in model.state_dict().values()])

            def clip(epoch, logs):
                kernel.data.clamp_(-0.1, 0.1)

            fit(model, X, Y, 8, 2, callbacks=[K.callbacks.LambdaCallback(on_epoch_end=look)])
            fit(model, X, Y, 8, 2, callbacks=[K.callbacks.LambdaCallback(on_epoch_end=clip)])
            return seen

        self.assert_as_keras(script)

    @needs_keras_2
    def test_a_change_of_momentum_is_refused(self):
        optimizer = tf_keras.optimizers.legacy.SGD(momentum=0.9)
        cycle = tf_keras.callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, logs: setattr(optimizer, "momentum", 0.9 - epoch / 10)
        )
        with self.assertRaisesRegex(hpf.InputError, "changed the optimizer's momentum"):
            self.fit(small(tf_keras, optimizer), X, Y, 8, 3, callbacks=[cycle])
        self.assertEqual(int(optimizer.iterations.numpy()), 12)

    def test_freezing_and_compiling_are_refused_while_steps_remain(self):
        model, C = small(keras), keras.callbacks

        def freeze(*_):
            model.get_layer("hidden").trainable ^= True

        self.fit(model, X, Y, callbacks=[C.LambdaCallback(on_train_end=freeze)])
        with self.assertRaisesRegex(hpf.InputError, "which layers are trainable"):
            self.fit(model, X, Y, callbacks=[C.LambdaCallback(on_train_begin=freeze)])
        compiling = C.LambdaCallback(on_epoch_end=lambda *_: model.compile("sgd", "mae"))
        with self.assertRaisesRegex(hpf.InputError, "compiled with"):
            self.fit(model, X, Y, epochs=2, callbacks=[compiling])

    def test_hooks_come_in_keras_order(self):
        def script(K, fit):
            seen, hooks = [], K.callbacks.Callback()
            names = [name for name in dir(hooks) if name.startswith("on_")]
            for at, name in enumerate(names):
                setattr(hooks, name, lambda *a, at=at, **b: seen.append(at))
            data = {"validation_data": (X[:9], Y[:9]), "validation_freq": [2]}
            fit(small(K), X[:16], Y[:16], 8, 2, callbacks=[hooks], **data)
            return seen

        self.assert_as_keras(script)

    def test_weights_move_only_when_they_are_used(self):
        C = keras.callbacks
        callbacks = [
            C.LearningRateScheduler(lambda epoch, rate: rate / 2),
            C.EarlyStopping("loss", patience=9),
            C.LambdaCallback(on_epoch_end=lambda epoch, logs: logs["loss"]),
            C.TerminateOnNaN(),
        ]
        order = _ranks.Ranks.order
        with mock.patch.object(_ranks.Ranks, "order", autospec=True, side_effect=order) as sent:
            self.fit(small(keras), X, Y, 1, 3, callbacks=callbacks)
        names = [call.args[1] for call in sent.call_args_list]
        self.assertEqual([names.count(name) for name in ("get", "set", "rate")], [1, 0, 3])
        self.assertLess(names.count("run"), len(X))

    def test_backup_and_restore_after_an_exception(self):
        def script(K, fit):
            def fail(epoch, logs):
                if epoch == 2:
                    raise ZeroDivisionError

            with tempfile.TemporaryDirectory() as name:
                model, backup = small(K, "adam"), K.callbacks.BackupAndRestore
                failing = K.callbacks.LambdaCallback(on_epoch_begin=fail)
                with self.assertRaises(ZeroDivisionError):
                    fit(model, X, Y, 8, 4, callbacks=[backup(name), failing])
                fit(small(K, "adam"), X, Y, 8, 4, callbacks=[backup(name)])
            return model.get_weights()

        self.assert_as_keras(script)

    def test_a_loss_that_is_not_finite(self):
        def model():
            return small(keras, keras.optimizers.SGD(1e30), activation=None)

        with self.assertRaisesRegex(hpf.Error, "not finite.*lower learning rate"):
            self.fit(model(), X, Y, 8, 3)
        with (
            self.assertWarnsRegex(UserWarning, "earlier"),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            history = self.fit(model(), X, Y, 8, 3, callbacks=[keras.callbacks.TerminateOnNaN()])
        self.assertEqual((history.epoch, np.isfinite(history["loss"][0])), ([0], False))

    def test_early_stopping_outlasts_a_loss_that_is_not_finite(self):
        def train(fit):
            keras.utils.set_random_seed(1)
            model, C = small(keras, activation=None), keras.callbacks
            callbacks = [
                C.LearningRateScheduler(lambda epoch, rate: 1e30 if epoch == 2 else rate),
                C.EarlyStopping(patience=2, restore_best_weights=True),
            ]
            options = {"validation_split": 0.2, "shuffle": False, "verbose": 0}
            history = fit(model, X, Y, 8, 9, callbacks=callbacks, **options)
            return history.epoch, history.history["val_loss"], model.get_weights()

        with self.assertWarnsRegex(UserWarning, "not finite"):
            self.assert_close(train(self.fit), train(keras.Model.fit))

    def test_the_progress_bar_and_tensorboard(self):
        for K in LIBRARIES if keras.backend.backend() == "tensorflow" else ():
            logs = self.folder / K.__name__
            K.utils.enable_interactive_logging()
            with (
                contextlib.redirect_stdout(io.StringIO()) as shown,
                contextlib.redirect_stderr(io.StringIO()),
            ):
                board = K.callbacks.TensorBoard(logs, histogram_freq=1)
                self.fit(
                    small(K), X, Y, 8, 2, verbose="auto", callbacks=[board], validation_split=0.2
                )
            self.assertRegex(shown.getvalue(), r"(?s)Epoch 2/2.*5/5.* val_loss: ")
            written = b"".join(path.read_bytes() for path in logs.glob("train/*tfevents*"))
            self.assertIn(b"epoch_loss", written)
            self.assertIn(b"histogram", written)

    def test_the_notes_name_the_plan_and_no_bare_option(self):
        model = around(keras, (4,), keras.layers.BatchNormalization(), optimizer="adam")
        for _ in range(2):
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()) as notes,
            ):
                self.fit(model, X, Y, 8, verbose=2, norm_group=4)
        self.assertIn("adam learning_rate=0.001 ", notes.getvalue())
        self.assertRegex(notes.getvalue(), r"Plan \d+: 1 partition x 1 replica x 1 thread")
        self.assertIn('; tune_options=["--reprofile"] measures', notes.getvalue())
        self.assertNotRegex(notes.getvalue(), r'[^"]--')

    def test_weights_that_cannot_be_loaded_are_kept(self):
        with (
            mock.patch("os.getcwd", return_value=str(self.folder)),
            mock.patch.object(_job.Job, "read_values", side_effect=MemoryError),
            self.assertWarnsRegex(UserWarning, "kept in"),
            self.assertRaises(MemoryError),
        ):
            self.fit(small(keras), X, Y)
        self.assertEqual(len(list(self.folder.glob("hpf-rescued-*/trained.hpf"))), 1)
