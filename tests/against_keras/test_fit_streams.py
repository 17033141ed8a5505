"""Streams reach hpf.fit as they reach Keras's fit."""

import itertools
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
from hpf import _job
from live_support import around, hpf, keras, small
from twins import CLASSES, LIBRARIES, Twins, X, Y, classifier

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"


def batches(*sizes):
    ends = list(itertools.accumulate(sizes))
    return [(X[end - size : end], Y[end - size : end]) for size, end in zip(sizes, ends)]


class Streams(Twins):
    @unittest.skipUnless(ON_TENSORFLOW, "needs TensorFlow")
    def test_tf_data(self):
        import tensorflow as tf

        def script(K, fit):
            data = tf.data.Dataset.from_tensor_slices((X, CLASSES))
            model, mixed = classifier(K, metrics=["accuracy"]), data.shuffle(43, 5, False)
            fit(model, mixed.batch(8), epochs=2, validation_data=data.batch(16), validation_steps=2)
            weights = {0: 1.0, 1: 2.0, 2: 3.0}
            fit(model, data.repeat().batch(8), epochs=3, steps_per_epoch=4, class_weight=weights)

        self.assert_as_keras(script)

    @unittest.skipUnless(ON_TENSORFLOW, "needs TensorFlow")
    def test_tf_data_that_is_shuffled_anew(self):
        import tensorflow as tf

        def script(K, fit):
            data = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(43, 5).batch(8)
            fit(small(K), data, epochs=3)

        self.assert_as_keras(script)

    @unittest.skipUnless(keras.backend.backend() == "torch", "needs torch")
    def test_a_data_loader(self):
        import torch

        model, x, data = small(keras), torch.tensor(X), torch.utils.data
        loader = data.DataLoader(data.TensorDataset(x, torch.tensor(Y)), 8)
        self.assert_as_keras(lambda K, fit: fit(small(K), loader, epochs=2) and None)
        got = hpf.predict(model, data.DataLoader(x, 3), verbose=0, **self.own)
        self.assert_close(got, model.predict(X, verbose=0))

    @staticmethod
    def biases_before_each(K, model, data):
        twin, biases = small(K), []
        twin.set_weights(model.get_weights())
        for batch in data:
            biases.append(twin.get_weights()[-1])
            twin.train_on_batch(*batch)
        return biases

    def test_a_generator_finds_the_model_trained_whenever_it_looks(self):
        for K in LIBRARIES:
            model, data, seen = small(K), batches(*[3] * 14), []
            zeros = np.zeros((1, 4))
            model.predict_on_batch(zeros)  # compiles it
            looks = {
                5: lambda model=model: model.get_weights(),
                6: lambda model=model, x=zeros: model(x),
                9: lambda model=model, x=zeros: model.predict_on_batch(x),
                12: lambda model=model: ThreadPoolExecutor(1).submit(model.get_weights).result(),
            }

            def looking(model=model, data=data, looks=looks, seen=seen):
                for step, batch in enumerate(data):
                    if step in looks:
                        looks[step]()
                        seen.append(int(model.optimizer.iterations.numpy()))
                        seen.append(model.get_weights()[-1])
                    yield batch

            expected = self.biases_before_each(K, model, data)
            self.fit(model, looking())
            self.assert_close(seen, [each for step in looks for each in (step, expected[step])])

    @unittest.skipUnless(ON_TENSORFLOW, "needs TensorFlow")
    def test_tf_data_that_uses_the_model(self):
        import tensorflow as tf

        def in_a_graph(model):
            return (
                tf.data.Dataset.from_tensor_slices(X[:40])
                .batch(4)
                .map(lambda x: (x, targets(model)))
            )

        def in_python(model):
            shapes = tuple(tf.TensorSpec((4, size)) for size in (4, 2))
            return tf.data.Dataset.from_generator(lambda: by_hand(model), output_signature=shapes)

        def targets(model):
            return tf.ones((4, 2)) + model.layers[-1].bias

        def by_hand(model):
            return ((x, targets(model)) for x in X[:40].reshape(10, 4, 4))

        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        for K, make in itertools.product(LIBRARIES, (in_a_graph, in_python)):
            model, twin = small(K), small(K)
            twin.set_weights(model.get_weights())
            for batch in by_hand(twin):
                twin.train_on_batch(*batch)
            self.fit(model, make(model).with_options(options))
            self.assert_close(model.get_weights(), twin.get_weights())

    def test_arrays_beside_a_stream_are_scored_in_batches_of_32(self):
        def script(K, fit):
            model = small(K, loss=lambda truth, guess: K.ops.sum(truth * guess) ** 2 / 100)
            fit(model, (each for each in batches(8, 8)), steps_per_epoch=2, validation_data=(X, Y))

        self.assert_as_keras(script, [keras])

    def test_a_schedule_that_ends_with_the_stream(self):
        class Falling(keras.optimizers.schedules.LearningRateSchedule):
            def __call__(self, step):
                return 0.1 - 0.018 * keras.ops.cast(step, "float32")

            def get_config(self):
                return {}

        def train(fit, count):
            model = small(keras, keras.optimizers.SGD(Falling()))
            fit(model, (batch for batch in batches(*[4] * count)))

        def by_keras(model, data, **options):
            return model.fit(data, steps_per_epoch=6, **options)

        with mock.patch.object(_job, "GUESSED_STEPS", 4):
            outcomes = [
                self.outcome(keras, lambda _, fit: train(fit, 6), fit)
                for fit in (self.fit, by_keras)
            ]
        self.assert_close(*outcomes)
        with self.assertRaisesRegex(hpf.InputError, "step 6 is negative"):
            train(self.fit, 9)

    def test_a_sequence_that_changes_between_epochs(self):
        def script(K, fit):
            class Turning(K.utils.Sequence):
                turns = 0

                def __len__(self):
                    return 5

                def __getitem__(self, index):
                    x, y = batches(8, 8, 8, 8, 3)[index]
                    return x, y + self.turns

                def on_epoch_end(self):
                    self.turns += 1

            fit(small(K), Turning(), epochs=3, validation_data=Turning(), validation_freq=2)

        self.assert_as_keras(script)

    def test_batches_of_many_sizes_and_larger_than_the_first(self):
        def script(K, fit):
            endless = itertools.cycle(batches(4, 3, 1, 12, 2, 5, 6, 7, 3))
            model = around(K, (4,), K.layers.Dense(3, "tanh"), optimizer="adam")
            fit(model, (batch for batch in endless), steps_per_epoch=7, epochs=2)

        self.assert_as_keras(script)

    def test_arrays_with_steps_per_epoch(self):
        self.assert_as_keras(lambda K, fit: fit(small(K), X, Y, 8, 3, steps_per_epoch=2) and None)

    def test_an_exception_comes_after_the_batches_before_it(self):
        def failing():
            yield from batches(8, 8, 8, 8, 8)
            raise ZeroDivisionError

        model = small(keras, "adam")
        twin = small(keras, "adam")
        twin.set_weights(model.get_weights())
        twin.fit(X[:40], Y[:40], 8, shuffle=False, verbose=0)
        with self.assertRaises(ZeroDivisionError):
            self.fit(model, failing(), database=None)
        self.assert_close(model.get_weights(), twin.get_weights())
        self.assertEqual(int(model.optimizer.iterations.numpy()), 5)

    def test_a_bad_batch_is_refused_with_the_weights_so_far(self):
        model = small(keras)
        data = (batch for batch in [*batches(8), (X[:8] * np.nan, Y[:8])])
        with self.assertRaisesRegex(hpf.InputError, "remove or replace such values"):
            self.fit(model, data, database=None)
        self.assertEqual(int(model.optimizer.iterations.numpy()), 1)

    def test_another_shape_is_refused(self):
        model = keras.Sequential([keras.Input((None, 4)), keras.layers.Dense(2)])
        model.compile("sgd", "mse")
        data = ((np.ones((2, n, 4)), np.ones((2, n, 2))) for n in (3, 3, 5))
        with self.assertRaisesRegex(hpf.InputError, r"\(3, 4\).*\(5, 4\).*pad"):
            self.fit(model, data, database=None)

    def test_a_checkpoint_resumes_a_stream_within_its_epoch(self):
        def script(K, fit):
            fit(small(K, "adam"), (batch for batch in batches(8, 8, 8, 8, 3)), steps_per_epoch=5)

        def in_two_calls(model, data, **options):
            options = {**options, "checkpoint": self.folder / "stream", "resume": True}
            self.fit(
                model,
                (batch for batch in batches(8, 8, 8, 8, 3)),
                **options,
                run_options=["--steps=2"],
            )
            return self.fit(model, data, **options)

        expected = self.outcome(keras, script, lambda model, *a, **b: model.fit(*a, **b))
        self.assert_close(self.outcome(keras, script, in_two_calls), expected)

    def test_calls_differ_unless_a_seed_is_given(self):
        def losses(seeds):
            keras.utils.set_random_seed(3)
            model = around(keras, (4,), keras.layers.Dropout(0.5))
            initial, found = model.get_weights(), []
            for seed in seeds:
                model.set_weights(initial)
                model.compile("sgd", "mse")
                found += self.fit(model, X, Y, 8, shuffle=True, seed=seed)["loss"]
            return found

        first, second, third, fourth = losses([None, None, 7, 7])
        self.assertNotAlmostEqual(first, second, 4)
        self.assertAlmostEqual(third, fourth, 5)
        self.assertAlmostEqual(losses([None])[0], first, 5)
