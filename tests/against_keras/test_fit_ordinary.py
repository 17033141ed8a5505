"""The check passes models that hpf trains rightly, and leaves them as they were."""

import numpy as np
from live_support import Case, around, check, keras, needs_keras_2, noise, small, tf_keras


def state_of(model):
    """With seeds and metrics."""
    variables = [*model.variables, *(v for metric in model.metrics for v in metric.variables)]
    return [np.array(v.numpy()).tobytes() for v in variables], [m.name for m in model.metrics]


class EitherKeras:
    def passes(self, model, *data, **options):
        before = state_of(model)
        check(model, *data, **options)
        self.assertEqual(state_of(model), before)

    def test_layers_with_rules_noise_and_parts(self):
        K, L = self.K, self.K.layers
        rules = {
            "kernel_regularizer": K.regularizers.L1L2(0.01, 0.02),
            "kernel_constraint": K.constraints.MinMaxNorm(0.1, 0.9, 0.5, axis=[0, -1]),
            "bias_constraint": K.constraints.UnitNorm(),
            "activity_regularizer": K.regularizers.L2(0.1),
        }
        shared, attention = L.Dense(4, **rules), L.MultiHeadAttention(2, 2, dropout=0.1)
        frozen = L.Dense(4, kernel_regularizer="l2", trainable=False)
        inner = K.Sequential([K.Input((4,)), L.Dense(4), L.BatchNormalization(), L.Dropout(0.2)])
        model = around(
            *(K, (3, 4), shared, shared, frozen, lambda x: attention(x, x)),
            L.TimeDistributed(inner),
            L.Bidirectional(L.GRU(2, dropout=0.1, recurrent_dropout=0.2, return_sequences=True)),
            L.RNN([L.LSTMCell(2), L.LSTMCell(3)]),
            optimizer=K.optimizers.AdamW(
                K.optimizers.schedules.PolynomialDecay(0.1, 9), clipnorm=1
            ),
        )
        self.passes(model)

    def test_random_layers_that_are_always_on(self):
        L = self.K.layers
        always = [L.GaussianNoise(1.0), L.BatchNormalization(), L.Dropout(0.5)]
        calls = [lambda x, layer=layer: layer(x, training=True) for layer in always]
        model = around(self.K, (7, 9, 2), L.RandomCrop(4, 4), L.RandomFlip(), *calls)
        self.passes(model)

    def test_a_chaotic_model(self):
        steep = self.K.initializers.RandomNormal(stddev=2.0, seed=1)
        again = self.K.layers.Dense(32, "tanh", kernel_initializer=steep)
        self.passes(around(self.K, (32,), *[again] * 40))

    def test_saturated_probabilities_of_bytes(self):
        K, L = self.K, self.K.layers
        model = K.Sequential([K.Input((6,)), L.Dense(3, "softmax"), L.Reshape((1, 3))])
        model.compile("sgd", "sparse_categorical_crossentropy")
        x = np.random.default_rng(0).integers(0, 256, (24, 6), dtype=np.uint8)
        self.passes(model, x, np.arange(24)[:, None] % 3)

    def test_several_inputs_and_outputs_after_an_evaluation(self):
        K, L = self.K, self.K.layers
        inputs = {
            "words": K.Input((None,), dtype="int32", name="words"),
            "extra": K.Input((2,), name="extra"),
        }
        text = L.LSTM(3)(L.Embedding(9, 4, mask_zero=True)(inputs["words"]))
        both = L.Concatenate()([text, inputs["extra"]])
        model = K.Model(
            inputs, [L.Dense(1, "sigmoid", name="sold")(both), L.Dense(2, name="price")(both)]
        )
        losses, weights = {"sold": "binary_crossentropy", "price": "mae"}, {"sold": 3, "price": 0.5}
        model.compile("rmsprop", losses, loss_weights=weights, run_eagerly=True)
        x = {"words": np.tile([3, 8, 0, 0], (8, 1)), "extra": noise(8, 2).astype(float)}
        y = [np.arange(8) % 2, noise(8, 2)]
        model.evaluate(x, y, verbose=0)
        self.passes(model, x, y)

    def test_no_example_and_a_narrow_policy(self):
        policy = "mixed_bfloat16"
        layers = [self.K.layers.Embedding(5, 8, dtype=policy), self.K.layers.Dense(8, dtype=policy)]
        self.passes(around(self.K, (3,), *layers), None, None)


class Keras3(EitherKeras, Case):
    K = keras

    def test_an_uncompiled_model_with_values_that_are_not_finite(self):
        inputs = keras.Input((4,))
        self.passes(keras.Model(inputs, keras.ops.log(keras.layers.Dense(3)(inputs))))

    def test_labels_in_a_form_that_only_hpf_takes(self):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
        model.compile("adagrad", "categorical_crossentropy")
        model.optimizer.build(model.trainable_weights)
        self.passes(model, noise(9, 4), np.arange(9) % 3)

    def test_what_tune_options_replace(self):
        def relu(x):
            return x

        model = small(keras, "adam", lambda truth, guess: truth - guess, activation=relu)
        model.optimizer.iterations.assign(3)
        self.passes(model, tune_options=["--replace=relu=linear", "--loss", "mae", "--opt=sgd"])
        self.passes(small(keras), tune_options=["--lr", "0.5", "--loss", "mae"])


@needs_keras_2
class Keras2(EitherKeras, Case):
    K = tf_keras

    def test_a_frozen_base_and_a_legacy_optimizer(self):
        K, L = tf_keras, tf_keras.layers
        base = K.Sequential([K.Input((4,)), L.Dense(4), L.BatchNormalization(), L.Dropout(0.5)])
        base.trainable = False
        optimizer = K.mixed_precision.LossScaleOptimizer(K.optimizers.legacy.Adam(decay=0.1))
        self.passes(around(K, (4,), lambda x: 2 * base(x, training=False), optimizer=optimizer))
