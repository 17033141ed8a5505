"""The logs of hpf.fit, and the results of hpf.evaluate and hpf.predict, are Keras's."""

import sqlite3
from contextlib import closing
from unittest import mock

import numpy as np
from hpf import _passes
from live_support import hpf, keras, noise, small
from twins import CLASSES, LIBRARIES, Twins, X, Y, classifier

WEIGHTS = np.linspace(0, 2, len(X), dtype="f")
TOKENS = np.arange(43 * 6).reshape(43, 6) % 7 * (np.arange(6) <= np.arange(43)[:, None] % 6)
TOKENS[:, 0] = 1
ON_FOUR = ["--replicas", "2", "--partitions", "2", "--micro-batches", "2", "--oversubscribe"]


def two_outputs(K):
    x = K.Input((4,))
    hidden = K.layers.Dense(5, "tanh")(x)
    kind, size = K.layers.Dense(3, "softmax", name="kind"), K.layers.Dense(2, name="size")
    model = K.Model(x, {"size": size(hidden), "kind": kind(hidden)})
    losses = {"size": "mse", "kind": "sparse_categorical_crossentropy"}
    metrics = {"size": ["mae"], "kind": ["accuracy"]}
    model.compile("sgd", losses, loss_weights={"size": 0.3, "kind": 2.0}, metrics=metrics)
    return model


def tagger(K, **compiled):
    words = K.layers.Embedding(7, 4, mask_zero=True)
    model = K.Sequential([K.Input((6,), dtype="int32"), words, K.layers.Dense(7, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy", **compiled)
    return model


class Metrics(Twins):
    def test_a_loss_and_metrics_for_each_output_on_four_ranks(self):
        def script(K, fit):
            y = {"size": Y, "kind": CLASSES}
            fit(two_outputs(K), X, y, 16, 2, validation_data=(X, y), validation_batch_size=40)

        self.assert_as_keras(script, tune_options=ON_FOUR)

    def test_two_splits_of_each_sample(self):
        images = noise(43, 9, 6, 2)
        split = {**self.own, "splits": 2, "tune_options": ["--cores", "1", "--oversubscribe"]}
        split["database"] = self.folder / "splits.db"
        trained = []

        def script(K, fit):
            L, seen = K.layers, []
            slabs = [L.Conv2D(4, 3, padding="same"), L.BatchNormalization(), L.MaxPooling2D()]
            head = [L.Flatten(), L.Dense(6, "tanh"), L.Dense(3, "softmax")]
            model = K.Sequential([K.Input(images.shape[1:]), *slabs, *head])
            optimizer = K.optimizers.SGD(0.05, momentum=0.9)
            model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
            kernel = model.layers[-2].kernel

            def after(batch, logs):
                seen.append([dict(logs), kernel.numpy()])
                kernel.assign(kernel * 0.9)

            hooks = K.callbacks.LambdaCallback()
            hooks.on_train_batch_end = after
            held_out = images[:11], CLASSES[:11]
            fit(model, images, CLASSES, 16, 2, callbacks=[hooks], validation_data=held_out)
            trained.append(model)
            return seen

        self.assert_as_keras(script, [keras], **split)
        right, model = trained
        self.assert_close(
            [
                hpf.predict(model, images, 16, 0, **split),
                hpf.evaluate(model, images, CLASSES, 16, 0, **split),
            ],
            [right.predict(images, 16, 0), right.evaluate(images, CLASSES, 16, 0)],
        )
        with closing(sqlite3.connect(split["database"])) as db:
            ranks = db.execute("SELECT split FROM ranks ORDER BY run_id, rank").fetchall()
        self.assertEqual(ranks, [(0,), (1,)] * 3)

    def test_a_metric_of_whole_batches_gets_keras_batches(self):
        def script(K, fit):
            def spread(truth, guess):
                return getattr(K, "ops", K.backend).std(truth - guess)

            model = small(K)
            model.compile("sgd", "mse", metrics=[spread, K.metrics.RootMeanSquaredError()])
            fit(model, X, Y, 2, 2, validation_data=(X, Y), validation_batch_size=20)

        self.assert_as_keras(script)

    def test_weights_of_samples_and_classes(self):
        def script(K, fit):
            top = K.metrics.SparseTopKCategoricalAccuracy(2)
            model = classifier(K, metrics=["accuracy"], weighted_metrics=["accuracy", top])
            fit(model, X, CLASSES, 8, sample_weight=WEIGHTS, validation_split=0.3)
            fit(model, X, CLASSES, 8, class_weight={0: 1.0, 1: 3.0, 2: 0.5})

        self.assert_as_keras(script)

    def test_masks_reach_the_metrics(self):
        def script(K, fit):
            for metrics in (["accuracy"], [K.metrics.SparseTopKCategoricalAccuracy(2)]):
                fit(tagger(K, metrics=metrics), TOKENS, TOKENS[::-1], 8)

        self.assert_as_keras(script)

    def test_plain_accuracy_needs_the_outputs_of_few_batches(self):
        for K in LIBRARIES:
            read = _passes.Runner.read_outputs
            with mock.patch.object(
                _passes.Runner, "read_outputs", autospec=True, side_effect=read
            ) as spy:
                self.fit(classifier(K, metrics=["accuracy"]), X, CLASSES, 1, 2)
            self.assertLessEqual(spy.call_count, _passes.LOTS_AHEAD + 1)

    def test_shuffled_outputs_meet_their_own_targets(self):
        model = small(keras)
        model.compile(keras.optimizers.SGD(0.0), "mse", metrics=["mse"])
        history = self.fit(model, X, Y, 8, 2, shuffle=True)
        self.assert_close(history["mse"], [model.evaluate(X, Y, verbose=0)[0]] * 2)

    def test_evaluate_and_predict(self):
        for K in LIBRARIES:
            with self.subTest(K.__name__):
                model, y = two_outputs(K), {"size": Y, "kind": CLASSES}
                self.assert_close(
                    hpf.evaluate(model, X, y, 16, 0, WEIGHTS, **self.own),
                    model.evaluate(X, y, 16, 0, WEIGHTS),
                )
                self.assert_close(
                    hpf.predict(model, X, verbose=0, **self.own), model.predict(X, verbose=0)
                )

    def test_a_model_that_was_never_compiled_predicts_a_stream(self):
        model = keras.Sequential([keras.Input((3, 4)), keras.layers.Dense(2, "sigmoid")])
        x = noise(20, 3, 4)
        batches = ((x[a:b],) for a, b in ((0, 4), (4, 15), (15, 20)))
        got = hpf.predict(model, batches, verbose=0, **self.own)
        self.assert_close(got, model.predict(x, verbose=0))

    def test_a_data_sets_path(self):
        path, model = self.folder / "set.npz", classifier(keras)
        model.compile(
            "sgd", model.loss, metrics=[keras.metrics.SparseTopKCategoricalAccuracy(2, "top")]
        )
        np.savez(path, x_train=X, y_train=CLASSES, x_test=X[:9], y_test=CLASSES[:9])
        history = self.fit(model, path, validation_split=0.2, shuffle=True)
        expected = model.evaluate(X[:9], CLASSES[:9], verbose=0)
        self.assertEqual(
            set(history), {p + k for p in ("", "val_", "test_") for k in ("loss", "top")}
        )
        self.assert_close([history["test_loss"][0], history["test_top"][0]], expected)
        self.assert_close(hpf.evaluate(model, path, verbose=0, **self.own), expected)
        right = model.predict(X[:9], verbose=0).argmax(1) == CLASSES[:9]
        self.assert_close(history.history["test_accuracy"], [right.mean()])
