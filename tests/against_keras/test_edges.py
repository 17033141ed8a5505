"""Where it is easy to compute something close to Keras's result, and not the result itself."""

import warnings

import numpy as np
from live_support import ONE_CORE, Case, around, hpf, keras, needs_keras_2, noise, small, tf_keras

L = keras.layers
OWN = {"verbose": 0, "tune_options": ONE_CORE}


class Saturated(Case):
    """Keras clips probabilities unless they come straight from their activation."""

    def agree(self, K, straight, moved, loss="categorical_crossentropy"):
        def make():
            x = K.Input((2, 3))
            model = K.Model(x, [straight(K.layers)(x), moved(K.layers)(x)])
            model.compile(K.optimizers.SGD(1e-4), [loss, loss])
            return model

        labels = np.eye(3, dtype=np.float32)[np.arange(48).reshape(24, 2) % 3]
        self.agrees(make, 30 * noise(24, 2, 3), [labels, labels])

    def test_a_reshape(self):
        def moved(L):
            return lambda x: L.Reshape((2, 3))(L.Dense(6, "softmax")(L.Flatten()(x)))

        self.agree(keras, lambda L: lambda x: L.Softmax()(L.Dense(3)(x)), moved)

    def time_distributed(self, K):
        def moved(L):
            return L.TimeDistributed(L.Dense(3, "softmax"))

        self.agree(K, lambda L: L.Conv1D(3, 1, activation="softmax"), moved)

    def test_time_distributed(self):
        self.time_distributed(keras)

    @needs_keras_2
    def test_time_distributed_in_keras_2(self):
        self.time_distributed(tf_keras)


class Policies(Case):
    def test_16_bits_are_float32_up_to_their_rounding(self):
        x, y = noise(24, 4), noise(24, 2)
        for policy in ("mixed_float16", "bfloat16"):
            scaling = keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(0.05))
            model = small(keras, scaling if "mixed" in policy else "sgd", dtype=policy)
            right = small(keras, keras.optimizers.Adam(0.05) if "mixed" in policy else "sgd")
            right.set_weights([each.astype(np.float32) for each in model.get_weights()])
            types = [each.dtype for each in model.weights]
            with warnings.catch_warnings():
                warnings.filterwarnings("error", ".*float")
                self.fit(model, x, y, batch_size=4)
            right.fit(x, y, batch_size=4, shuffle=False, verbose=0)
            for ours, theirs, kind in zip(model.get_weights(), right.get_weights(), types):
                self.assertEqual(ours.dtype.name, kind)
                slack = 2**-8 if kind == "bfloat16" else 1e-4
                np.testing.assert_allclose(ours.astype(np.float32), theirs, rtol=slack, atol=1e-6)


class Undefined(Case):
    """Where Keras divides zero by zero, and nowhere else, hpf has a value of its own."""

    def test_an_average_over_no_steps(self):
        layers = [L.Embedding(5, 3, mask_zero=True), L.GlobalAveragePooling1D()]
        model = keras.Sequential([keras.Input((2,), dtype="int32"), *layers])
        x = np.int32([[1, 2], [0, 0], [3, 0]])
        right = model.predict(x, verbose=0)
        self.assertEqual(np.isnan(right).any(axis=1).tolist(), [False, True, False])
        np.testing.assert_allclose(hpf.predict(model, x, **OWN), np.nan_to_num(right), rtol=1e-5)

    def test_an_epsilon_of_zero(self):
        x, y = noise(8, 4) * np.float32([0, 1, 1, 1]), noise(8, 2)
        right, model = (
            around(keras, (4,), optimizer=keras.optimizers.Adam(epsilon=0)) for _ in "ab"
        )
        before = right.get_weights()
        model.set_weights(before)
        right.fit(x, y, verbose=0)
        self.fit(model, x, y)
        ours, theirs = model.get_weights()[0], right.get_weights()[0]
        self.assertEqual(np.isnan(theirs).any(axis=1).tolist(), [True, False, False, False])
        np.testing.assert_allclose(ours, np.where(np.isnan(theirs), before[0], theirs), rtol=1e-5)


class Augmentation(Case):
    def test_a_random_crop_infers_as_in_the_live_keras(self):
        layers = [L.RandomCrop(4, 4), L.Conv2D(3, 3, activation="tanh"), L.GlobalMaxPooling2D()]
        model, x, y = around(keras, (7, 9, 2), *layers), noise(10, 7, 9, 2), noise(10, 2)
        model.compile("sgd", "mse", metrics=["mae"])
        for data in ((x, y), ((x[rows], y[rows]) for rows in (slice(6), slice(6, 10)))):
            history = self.fit(model, x, y, batch_size=4, validation_data=data).history
            got = history["val_loss"] + history["val_mae"]
            np.testing.assert_allclose(got, model.evaluate(x, y, verbose=0), rtol=1e-5)
        right = model.predict(x, verbose=0)
        np.testing.assert_allclose(hpf.predict(model, x, **OWN), right, atol=1e-5)

    def test_layers_of_one_seed_keep_two_images_aligned(self):
        def augmenter(seed):
            layers = [L.RandomCrop(6, 6, seed=seed), L.RandomRotation(0.3, seed=seed)]
            return keras.Sequential([keras.Input((8, 8, 1)), *layers])

        def differences(x):
            first, twin, other = augmenter(3), augmenter(3), augmenter(4)
            own = first(x)
            return [L.Subtract()([own, each(x)]) for each in (twin, other, first)]

        x = keras.Input((8, 8, 1))
        model = keras.Model(x, [L.Dense(1, use_bias=False)(each) for each in differences(x)])
        model.compile("sgd", ["mse"] * 3)
        data = noise(16, 8, 8, 1), [np.zeros((16, 6, 6, 1), np.float32)] * 3
        for fit in (lambda: self.fit(model, *data), lambda: model.fit(*data, verbose=0)):
            history = fit().history
            losses = [history[f"{name}_loss"][0] for name in model.output_names]
            self.assertEqual([loss == 0 for loss in losses], [True, False, False])
