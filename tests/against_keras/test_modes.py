"""Layers whose evaluation is not simply their inference mode, from files and from live models."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from live_support import ONE_CORE, Case, around, hpf, keras, needs_keras_2, noise, tf_keras

BATCH = 6
TOKENS = np.int32([[3, 1, 2, 0, 0], [2, 0, 0, 0, 0], [1, 4, 4, 2, 0], [4, 3, 0, 0, 0]] * 2)


class Files(Case):
    def setUp(self):
        super().setUp()
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def command(self, line, status=0):
        program, *words = line.split()
        words = [Path(os.environ["HPF_BIN"], program), *words, "--json"]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, timeout=300)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else json.loads(done.stdout)

    def tune(self, model, pins="--cores 1"):
        name = "model.keras" if isinstance(model, keras.Model) else "model.h5"
        model.save(str(self.folder / name))
        self.command(f"hpf-tune {name} --batch {BATCH} --cache --samples 9 {pins}")

    def predict(self, x):
        np.savez(self.folder / "x", x_test=x)
        self.command("hpf-run plan.db --data x.npz --predict y.npy")
        paths = sorted(self.folder.glob("y*.npy"))
        outputs = [np.load(path) for path in paths]
        for path in paths:
            path.unlink()
        return outputs if len(outputs) > 1 else outputs[0]

    def assert_close(self, got, expected):
        np.testing.assert_allclose(got, expected, rtol=2e-4, atol=2e-5)


@needs_keras_2
class AlwaysTraining(Files):
    def test_batch_norm_measures_each_batch(self):
        L, x = tf_keras.layers, noise(BATCH + 4, 8, 8, 2) + 1
        layers = [L.Conv2D(3, 3, padding="same"), L.BatchNormalization(), L.ReLU()]
        inner = tf_keras.Sequential([*layers, L.BatchNormalization(trainable=False)])
        model = around(tf_keras, (8, 8, 2), lambda x: inner(x, training=True))
        expected = model.predict(x, BATCH, verbose=0)
        for replicas, splits in ((3, 1), (1, 2)):
            pins = f"--partitions 1 --replicas {replicas} --splits {splits} --threads 1"
            self.tune(model, f"{pins} --oversubscribe")
            self.assert_close(self.predict(x), expected)
        said = self.command("hpf-run plan.db --data x.npz --predict y.npy --save new.keras", 2)
        self.assertIn("training mode at inference", said)

    def test_masked_batch_norm_in_a_live_model(self):
        def make():
            L, norm = tf_keras.layers, tf_keras.layers.BatchNormalization()
            embed = L.Embedding(5, 3, mask_zero=True)
            return around(tf_keras, (5,), embed, lambda x: norm(x, training=True), dtype="int32")

        data, right, model = (TOKENS, noise(8, 2)), make(), make()
        model.set_weights(right.get_weights())
        options = {"batch_size": 4, "validation_data": data, "validation_batch_size": 8}
        expected = right.fit(*data, shuffle=False, verbose=0, **options).history["val_loss"]
        self.assert_close(self.fit(model, *data, **options).history["val_loss"], expected)

    def test_random_layers_draw_only_in_the_calls_that_ask(self):
        L, images = tf_keras.layers, tf_keras.Input((4, 4, 2))
        steps = L.Reshape((4, 8))(images)
        attention = L.MultiHeadAttention(1, 2, dropout=0.5)
        calls = [(attention, steps, steps)]
        recurrent = [L.LSTM(3, dropout=0.5), L.GRU(3, recurrent_dropout=0.5)]
        recurrent += [L.LSTM(3, dropout=0.5, implementation=1)]
        calls += [(layer, steps) for layer in recurrent]
        plain = [L.Dropout(0.5), L.GaussianNoise(1), L.RandomRotation(0.5), L.RandomCrop(2, 2)]
        calls += [(layer, images) for layer in [*plain, L.TimeDistributed(L.AlphaDropout(0.5))]]
        modes = ({"training": True}, {})
        outputs = [layer(*x, **mode) for layer, *x in calls for mode in modes]
        model = tf_keras.Model(images, [L.Dense(1)(L.Flatten()(y)) for y in outputs])
        model.compile("sgd", "mse")
        self.tune(model)
        x = np.repeat(noise(1, 4, 4, 2), 2 * BATCH, axis=0)
        np.savez(self.folder / "x", x_test=x)
        self.command("hpf-run plan.db --data x.npz --predict y.npy")
        for port, expected in enumerate(model(x, training=False)):
            got = np.load(self.folder / f"y_{port}.npy")
            if port % 2:
                self.assert_close(got, expected)
            else:
                self.assertGreater(np.ptp(got), 1e-3, calls[port // 2][0].name)

    def test_a_batch_norm_in_both_modes_only_trains(self):
        norm, x, y = tf_keras.layers.BatchNormalization(), noise(8, 3), noise(8, 2)
        model = around(tf_keras, (3,), norm, lambda x: norm(x, training=True))
        self.tune(model)
        np.savez(self.folder / "data", x_train=x, y_train=y)
        self.command("hpf-run plan.db --data data.npz --steps 1")
        for more in ("--steps 1 --validation-split 0.25", "--evaluate"):
            said = self.command(f"hpf-run plan.db --data data.npz {more}", 2)
            self.assertIn("both with and without training=True", said)
        with self.assertRaisesRegex(hpf.InputError, "both with and without training=True"):
            self.fit(model, x, y, validation_split=0.25)
        self.assertEqual(model.optimizer.iterations.numpy(), 0)


def attending(rate):
    """At inference, attention takes the mask off both the input and the result of a dropout."""
    L, ids = keras.layers, keras.Input((5,), dtype="int32")
    outputs = []
    for order in (1, -1):
        x = L.Embedding(5, 4, mask_zero=True, embeddings_initializer="normal")(ids)
        x = L.LayerNormalization()(x)
        first, second = (x, L.Dropout(rate)(x))[::order]
        y = L.MultiHeadAttention(2, 2)(first, first)
        y = L.Add()([second, y])
        outputs.append(L.Dense(1)(L.MultiHeadAttention(2, 2)(y, y)))
    model = keras.Model(ids, outputs)
    model.compile("sgd", ["mse", "mse"])
    return model


class Keras3(Files):
    def test_masks_that_only_inference_loses(self):
        model, y = attending(1e-9), [noise(8, 5, 1)] * 2
        expected = [each.numpy() for each in model(TOKENS, training=False)]
        self.assertGreater(np.abs(model(TOKENS, training=True)[0] - expected[0]).max(), 0.01)
        self.assert_close(hpf.predict(model, TOKENS, verbose=0, tune_options=ONE_CORE), expected)
        self.tune(model)
        self.assert_close(self.predict(TOKENS), expected)

        arrays = {"x_{}": TOKENS, "y_{}_0": y[0], "y_{}_1": y[1]}
        sets = {key.format(name): x for key, x in arrays.items() for name in ("train", "val")}
        np.savez(self.folder / "data", **sets)
        epoch = self.command("hpf-run plan.db --data data.npz --no-shuffle --epochs 1")["epochs"][0]
        before, options = model.get_weights(), {"batch_size": BATCH, "validation_data": (TOKENS, y)}
        live = self.fit(model, TOKENS, y, **options).history
        model.set_weights(before)
        model.run_eagerly = True
        right = model.fit(TOKENS, y, shuffle=False, verbose=0, **options).history
        for key, own in (("loss", "loss"), ("val_loss", "validation_loss")):
            self.assert_close([epoch[own], *live[key]], right[key] * 2)

    def in_training(self, shape, code, x):
        """The outputs of `code(x)`, whose layers get training=True."""

        class Always(keras.Model):
            def call(self, x):
                return [self.scale(each) for each in code(x)]

        model = Always()
        model.scale = keras.layers.PReLU("ones", shared_axes=list(range(1, len(shape) + 1)))
        return hpf.predict(model, x, verbose=0, tune_options=ONE_CORE)

    def test_attention_returns_the_scores_that_it_used(self):
        attention, x = keras.layers.Attention(dropout=0.5), noise(4, 3, 3)
        options = {"return_attention_scores": True, "training": True}
        y, scores = self.in_training((3, 3), lambda x: attention([x, x], **options), x)
        self.assertTrue((scores == 0).any())
        self.assert_close(y, scores @ x)

    def test_a_random_crop_has_one_place_for_the_batch(self):
        crop, x = keras.layers.RandomCrop(2, 2), np.repeat(noise(1, 9, 9, 1), 64, axis=0)
        (y,) = self.in_training((2, 2, 1), lambda x: [crop(x, training=True)], x)
        self.assertEqual([len(np.unique(part, axis=0)) for part in (y[:32], y[32:], y)], [1, 1, 2])
