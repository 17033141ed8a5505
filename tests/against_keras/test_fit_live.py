"""What a saved file omits or misnames is taken from the live model."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from live_support import (
    Case,
    around,
    data_for,
    hpf,
    keras,
    needs_keras_2,
    noise,
    small,
    tf_keras,
)


class EitherKeras:
    def test_flags_rules_and_ties_of_single_variables(self):
        K, L = self.K, self.K.layers

        def make():
            common, attention = L.Dense(4, "tanh"), L.MultiHeadAttention(2, 2)
            left, right = (K.Sequential([K.Input((3, 4)), common]) for _ in range(2))
            late = L.Dense(4, kernel_constraint=K.constraints.MaxNorm(2), bias_initializer="ones")
            model = around(K, (3, 4), lambda x: attention(left(x), right(2 * x)), late)
            attention._key_dense.trainable = False
            late.kernel._constraint = K.constraints.MaxNorm(0.5)
            late.bias_regularizer = K.regularizers.L2(9.0)  # too late to count
            optimizer = K.optimizers.SGD(0.05, weight_decay=2.0)
            optimizer.exclude_from_weight_decay(var_list=[common.kernel], var_names=["bias"])
            model.compile(optimizer, "mse")
            return model

        self.agrees(make)

    def test_code_with_keras_names(self):
        def relu(x):
            return x * x

        def mae(truth, guess):
            return 3 * abs(truth - guess)[:, 0]

        self.agrees(lambda: small(self.K, loss=[mae], activation=relu))

    def optimizers(self):
        kinds = self.K.optimizers
        yield lambda: kinds.SGD(kinds.schedules.CosineDecay(0.05, 12), momentum=0.9)
        yield lambda: kinds.Adam(0.02, amsgrad=True)
        yield lambda: kinds.Nadam(0.02)
        yield lambda: kinds.RMSprop(0.01, momentum=0.5, centered=True)
        yield lambda: kinds.Adagrad(0.1)

    def test_the_optimizer_goes_on_from_keras_and_back(self):
        for optimizer in self.optimizers():
            right, model = small(self.K, optimizer()), small(self.K, optimizer())
            model.set_weights(right.get_weights())
            data, options = data_for(model), {"batch_size": 8, "shuffle": False, "verbose": 0}
            right.fit(*data, epochs=3, **options)
            model.fit(*data, **options)
            self.fit(model, *data, batch_size=8)
            model.fit(*data, **options)
            with self.subTest(type(model.optimizer)):
                self.assertEqual(int(model.optimizer.iterations.numpy()), 9)
                for expected, found in zip(right.get_weights(), model.get_weights()):
                    np.testing.assert_allclose(found, expected, atol=2e-5)

    def test_a_schedule_of_ones_own(self):
        ops = getattr(self.K, "ops", self.K.backend)

        class Warm(self.K.optimizers.schedules.LearningRateSchedule):
            def __call__(self, step):
                step = ops.cast(step, "float32")
                return 0.05 * ops.minimum((step + 1) / 4, 2 / ops.sqrt(step + 1))

        self.agrees(lambda: small(self.K, self.K.optimizers.SGD(Warm())))

    def test_to_the_commands_and_back(self):
        def make():
            twice = self.K.layers.Lambda(lambda x: x * x)
            return around(self.K, (4,), self.K.layers.Dense(4), twice, optimizer="adam")

        right, other = make(), make()
        x, y = data_for(right)
        with tempfile.TemporaryDirectory() as name:
            hpf.export(right, Path(name, "model.hpf"))
            np.savez(Path(name, "data.npz"), x_train=x, y_train=y)
            for program, words in (
                ("hpf-tune", "model.hpf --cores 1 --batch 8"),
                ("hpf-run", "plan.db --data data.npz --no-shuffle --save trained.hpf"),
            ):
                command = [hpf._commands.find(program), *words.split()]
                subprocess.run(command, cwd=name, check=True, capture_output=True)
            hpf.load_weights(other, Path(name, "trained.hpf"))
            with self.assertRaisesRegex(hpf.InputError, "is for another model"):
                hpf.load_weights(around(self.K, (4,)), Path(name, "trained.hpf"))
        right.fit(x, y, batch_size=8, epochs=2, shuffle=False, verbose=0)
        other.fit(x, y, batch_size=8, shuffle=False, verbose=0)
        for expected, found in zip(right.get_weights(), other.get_weights()):
            np.testing.assert_allclose(found, expected, atol=2e-6)


class Keras3(EitherKeras, Case):
    K = keras

    def test_settings_that_only_keras_3_has(self):
        def make():
            layers = [keras.layers.Dense(4, "tanh", trainable=place > 0) for place in range(4)]
            model = around(keras, (4,), *layers)
            layers[0].bias.trainable = True
            layers[1].kernel.trainable = False
            layers[2].kernel.regularizer = keras.regularizers.L1(0.5)
            layers[3].enable_lora(2)
            model.compile("sgd", keras.losses.Huber(delta=0.1))
            model.optimizer = keras.optimizers.SGD(0.2)
            return model

        self.agrees(make)

    def test_fractions_for_an_input_of_whole_numbers(self):
        self.agrees(lambda: around(keras, (4,), keras.layers.Rescaling(1.0), dtype="int32"))


@needs_keras_2
class Keras2(EitherKeras, Case):
    K = tf_keras

    def optimizers(self):
        yield from super().optimizers()
        yield lambda: tf_keras.optimizers.legacy.Adam(0.02, decay=0.1)
        yield lambda: tf_keras.optimizers.legacy.RMSprop(0.01, momentum=0.5)

    def test_late_penalties_and_a_base_called_for_inference(self):
        K, L = tf_keras, tf_keras.layers

        def make():
            first, second = L.Conv2D(2, 1, kernel_regularizer="l2"), L.Conv2D(2, 1)
            base = K.Sequential([K.Input((2, 2, 2)), first, L.BatchNormalization(), L.Dropout(0.5)])
            model = around(K, (2, 2, 2), lambda x: base(x, training=False), second)
            model.add_loss(lambda: K.regularizers.L1L2(0.1, 0.2)(second.kernel))
            model.add_loss(lambda: second.bias[0] ** 2 + second.bias[1])
            first.trainable = False
            model.compile("sgd", "mse")
            model.trainable = False
            return model

        self.agrees(make, noise(24, 2, 2, 2), noise(24, 2))
