"""Streams reach hpf.fit as they reach Keras's fit."""

import itertools
import unittest

import numpy as np
from live_support import around, hpf, keras, small
from twins import CLASSES, Twins, X, Y, classifier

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
