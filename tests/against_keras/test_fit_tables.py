"""What Keras on TensorFlow does differently: with a table's gradient, and in Keras 2's Nadam."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from live_support import (
    Case,
    hpf,
    keras,
    needs_keras_2,
    needs_tensorflow,
    noise,
    small,
    tf,
    tf_keras,
)

# Each batch of 10 repeats some tokens and lacks others, and 0 is padding.
IDS = np.random.default_rng(1).integers(0, 5, (24, 4)) + np.arange(24)[:, None] // 10 * 3
Y = 3 * noise(24, 4, 2)


def tagger(K, optimizer, mask_zero=False):
    """A table that is looked up twice, and one with a regularizer, whose gradient is whole."""
    ids = K.Input((4,), dtype="int32")
    words = K.layers.Embedding(12, 3, "normal", mask_zero=mask_zero)
    tags = K.layers.Embedding(12, 3, embeddings_regularizer="l2", mask_zero=mask_zero)
    x = K.layers.Concatenate()([words(ids), words(ids), tags(ids)])
    model = K.Model(ids, K.layers.Dense(2)(x))
    model.compile(optimizer, "mse")
    return model


def with_positions(K, optimizer):
    class Positions(K.layers.Layer):
        def build(self, shape):
            self.places, self.parities = K.layers.Embedding(4, 2), K.layers.Embedding(2, 2)
            self.distances = self.add_weight(shape=(3, 2), initializer="normal", name="distances")
            self.offsets = self.add_weight(shape=(12,), initializer="normal", name="offsets")

        def call(self, ids):
            fixed = self.places(tf.range(4)) + self.parities(tf.constant([0, 1, 0, 1]))
            fixed += tf.gather(self.distances, [1, 0, 1, 2])
            return tf.tanh(fixed + tf.gather(self.offsets, ids)[..., None])

    model = K.Sequential([K.Input((4,), dtype="int32"), Positions()])
    model.compile(optimizer, "mse")
    return model


class Tables(Case):
    layout = ("--cores", "1")

    def fit(self, model, *data, **options):
        return hpf.fit(model, *data, verbose=0, shuffle=False, tune_options=self.layout, **options)

    def each_agrees(self, K, optimizers, make=tagger, **settings):
        for place, optimizer in enumerate(optimizers):
            with self.subTest(place=place, optimizer=type(optimizer()).__name__):
                self.agrees(lambda own=optimizer: make(K, own(), **settings), IDS, Y)


class Keras3(Tables):
    kinds = keras.optimizers

    def test_rules_that_square_each_slice(self):
        optimizers = [
            lambda: self.kinds.Adam(0.02),
            lambda: self.kinds.RMSprop(0.01, momentum=0.5, clipvalue=0.02),
            lambda: self.kinds.Adagrad(0.1, 1e-3),
            lambda: self.kinds.Adadelta(1.0, epsilon=1e-3),
        ]
        self.each_agrees(keras, optimizers)

    def test_clipping_under_a_masked_loss(self):
        optimizers = [
            lambda: self.kinds.Adamax(0.02, clipnorm=0.05),
            lambda: self.kinds.SGD(0.5, clipvalue=0.02),
            lambda: self.kinds.Nadam(0.02, global_clipnorm=0.05),
        ]
        self.each_agrees(keras, optimizers, mask_zero=True)

    def test_sharded_replicas_and_a_pipeline(self):
        optimizers = [lambda: self.kinds.Adamax(0.02, clipnorm=0.05)]
        for layout in ("--replicas 2 --shard on", "--partitions 2"):
            self.layout = f"{layout} --micro-batches 2 --threads 1 --oversubscribe".split()
            self.each_agrees(keras, optimizers)

    @needs_tensorflow
    def test_lookups_for_the_whole_batch(self):
        self.each_agrees(keras, [lambda: self.kinds.Adam(0.02, clipvalue=0.1)], with_positions)


@needs_keras_2
class Keras2(Tables):
    def test_clipping(self):
        kinds = tf_keras.optimizers
        optimizers = [
            lambda: kinds.SGD(0.5, global_clipnorm=0.05),
            lambda: kinds.Adam(0.02, clipvalue=0.02),
        ]
        self.each_agrees(tf_keras, optimizers)

    def test_legacy_optimizers_leave_unused_rows(self):
        kinds = tf_keras.optimizers.legacy
        optimizers = [
            lambda: kinds.RMSprop(0.01, momentum=0.5, centered=True),
            lambda: kinds.Adadelta(1.0, epsilon=1e-3),
            lambda: kinds.Adamax(0.02),
            lambda: kinds.Nadam(0.02),
        ]
        self.each_agrees(tf_keras, optimizers, mask_zero=True)

    def test_a_saved_model(self):
        model = tagger(tf_keras, tf_keras.optimizers.legacy.SGD(0.5, 0.9, clipnorm=0.05))
        with tempfile.TemporaryDirectory() as name:
            model.save(Path(name, "model.h5"))
            np.savez(Path(name, "data.npz"), x_train=IDS, y_train=Y)
            for program, words in (
                ("hpf-tune", "model.h5 --cores 1 --batch 10"),
                ("hpf-run", "plan.db --data data.npz --no-shuffle --save trained.h5"),
            ):
                command = [hpf._commands.find(program), *words.split()]
                subprocess.run(command, cwd=name, check=True, capture_output=True)
            trained = tf_keras.models.load_model(Path(name, "trained.h5"))
        model.fit(IDS, Y, 10, shuffle=False, verbose=0)
        for expected, found in zip(model.get_weights(), trained.get_weights()):
            np.testing.assert_allclose(found, expected, atol=2e-6)

    def test_nadam_in_a_graph_and_eagerly(self):
        def line(eager=False):
            model = tf_keras.Sequential([tf_keras.Input((4,)), tf_keras.layers.Dense(2)])
            model.compile(tf_keras.optimizers.Nadam(0.02), "mse", run_eagerly=eager)
            return model

        def built():
            model = small(tf_keras, tf_keras.optimizers.Nadam(0.02))
            model.optimizer.build(model.trainable_variables)
            return model

        for make in (line, built, lambda: line(eager=True)):
            products = [each.optimizer._u_product.numpy() for each in self.agrees(make)]
            np.testing.assert_allclose(*products, rtol=1e-4)
