"""Layers and operations that hpf makes of several ops, trained by the commands and by Keras."""

from types import MappingProxyType
from unittest import mock

import numpy as np
from live_support import keras, needs_keras_2, tf_keras
from test_commands import TOKENS, Commands, classifier

ONE_RANK = ("1 1 1 2 gpipe onednn",)
LAYOUTS = (*ONE_RANK, "1 2 1 1 1f1b winograd", "2 1 2 1 zb-h1 winograd")


def joined(K, tensors):
    """Each place gets a weight of its own in the head, so a value in the wrong one shows."""
    return K.layers.Concatenate()([K.layers.Flatten()(x) for x in tensors])


class BothVersions:
    def test_conv_lstm_with_states(self):
        L, inputs = self.K.layers, self.K.Input((3, 7, 6, 2))
        first = L.ConvLSTM2D(8, 3, 2, "same", return_sequences=True, return_state=True)
        x, *states = first(inputs)
        limit = self.K.constraints.MaxNorm(0.9, axis=[0, 1, 2])
        rules = {"recurrent_regularizer": "l2", "kernel_constraint": limit}
        second = L.ConvLSTM2D(8, (3, 2), padding="same", go_backwards=True, **rules)
        dilated = L.ConvLSTM2D(3, 2, dilation_rate=2, use_bias=False, **self.dropout)
        x = joined(self.K, [second(x, initial_state=states), dilated(x)])
        self.assert_as_keras(classifier(self.K, inputs, x), LAYOUTS)

    def test_conv_lstm_with_a_mask_both_ways_and_in_volumes(self):
        L, inputs = self.K.layers, self.K.Input((4,), dtype="int32")
        embedded = L.Embedding(TOKENS, 12, mask_zero=True)(inputs)
        mask = self.K.backend.not_equal(inputs, 0) if self.K is tf_keras else inputs != 0
        both = L.Bidirectional(L.ConvLSTM1D(3, 2, return_sequences=True))
        x = both(L.Reshape((4, 6, 2))(embedded), mask=mask)
        y = L.ConvLSTM1D(2, 3, activation="softsign", return_sequences=True)(x, mask=mask)
        volumes = L.Reshape((4, 2, 3, 2, 1))(embedded)
        z = L.ConvLSTM3D(2, 2, padding="same", **self.dropout)(volumes)
        self.assert_as_keras(classifier(self.K, inputs, joined(self.K, [x, y, z])), ONE_RANK)

    def test_categories_and_bins(self):
        L = self.K.layers
        inputs = [self.K.Input((5,), dtype="int32"), self.K.Input((5,)), self.K.Input((1,))]
        ids, values, value = inputs
        parts = [L.CategoryEncoding(TOKENS, mode)(ids) for mode in ("multi_hot", "count")]
        parts.append(L.CategoryEncoding(TOKENS, "count")(ids, count_weights=values))
        bins = L.Discretization([-1.0, 0.0, 0.3])
        parts.append(L.Embedding(4, 3)(bins(values)))
        parts.append(L.CategoryEncoding(4, "one_hot")(L.Discretization([-0.5, 0.0, 1.0])(value)))
        self.assert_as_keras(classifier(self.K, inputs, joined(self.K, parts)), LAYOUTS)


class Keras3(BothVersions, Commands):
    # Such rates give each gate an input of its own, and drop nothing.
    dropout = MappingProxyType({"dropout": 1e-9, "recurrent_dropout": 1e-9})

    def test_conv_lstm_with_channels_first(self):
        """TensorFlow has no such convolution for CPUs, so the cell gets one."""

        def conv(x, kernel, data_format, **settings):
            last = keras.ops.conv(keras.ops.moveaxis(x, 1, -1), kernel, **settings)
            return keras.ops.moveaxis(last, -1, 1)

        inputs = keras.Input((3, 2, 5, 4))
        x = keras.layers.ConvLSTM2D(3, 2, data_format="channels_first", return_sequences=True)
        with mock.patch("keras.src.ops.conv", conv):
            self.assert_as_keras(classifier(keras, inputs, x(inputs)), ONE_RANK)

    def test_reversible_embeddings(self):
        L, inputs = keras.layers, keras.Input((5,), dtype="int32")
        tied = L.ReversibleEmbedding(16, 8, mask_zero=True, embeddings_regularizer="l2")
        untied = L.ReversibleEmbedding(TOKENS, 8, tie_weights=False, logit_soft_cap=0.2)
        x = L.GRU(8, return_sequences=True)(tied(inputs))
        x = L.Dense(8)(x) + untied(inputs)
        x = joined(keras, [tied(x, reverse=True), untied(x, reverse=True)])
        self.assert_as_keras(classifier(keras, inputs, x), LAYOUTS)

    def test_operations(self):
        ops, inputs = keras.ops, [keras.Input((4, 6, 2)), keras.Input((3,), dtype="int32")]
        x, ids = keras.layers.Conv2D(8, 1, activation="tanh")(inputs[0]), inputs[1]
        picks = ops.mod(ids, 4) - 2
        widths = ((0, 0), (2, 1), (0, 3), (1, 0))
        parts = [
            *(ops.pad(x, widths, mode) for mode in ("constant", "reflect", "symmetric")),
            ops.pad(x, widths, constant_values=0.5),
            ops.take(x, np.array([[5, -1], [0, 0]]), axis=2),
            ops.take(np.linspace(-1, 1, 24, dtype="float32").reshape(12, 2), ids, axis=0),
            ops.take_along_axis(x, picks[:, :, None, None], axis=1),
            ops.take_along_axis(x, ops.argmin(inputs[0][..., :1], 2, keepdims=True), axis=2),
            ops.take_along_axis(x, ops.argmax(inputs[0], 1, keepdims=True)[..., :1], axis=1),
            ops.one_hot(ids, 9, axis=1),
            ops.cast(ops.floor_divide(ids, 3), "float32") / 4,
            ops.cumsum(x, axis=2),
            ops.cumprod(x, axis=2),
            ops.prod(x + 0.5, axis=(1, 2)),
            ops.roll(x, (1, -8), axis=(1, 2)),
            ops.tril(x, 1) - ops.triu(x, -1) / 2,
            ops.image.extract_patches(x, (3, 2), strides=2, padding="same"),
            ops.image.extract_patches(x, 2),
            ops.nn.depth_to_space(x, 2),
            ops.nn.space_to_depth(x, 2),
            ops.tan(x) + ops.sinh(x) - ops.cosh(x) + ops.exp2(x) - ops.log2(x + 2),
            ops.divide_no_nan(x[:, :3, 0, 0], ops.cast(picks, "float32")),
            ops.cast(ops.logical_xor(ids > 3, ids < 8), "float32"),
        ]
        model = classifier(keras, inputs, joined(keras, parts), keras.optimizers.SGD(0.003))
        self.assert_as_keras(model, LAYOUTS)


@needs_keras_2
class Keras2(BothVersions, Commands):
    K, ending = tf_keras, "h5"
    dropout = MappingProxyType({})  # run eagerly, it keeps the masks of the first batch

    def test_operations(self):
        import tensorflow as tf

        inputs = [tf_keras.Input((4, 6, 2)), tf_keras.Input((3,), dtype="int32")]
        x, ids = tf_keras.layers.Conv2D(8, 1, activation="tanh")(inputs[0]), inputs[1]
        parts = [
            tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], "REFLECT"),
            tf.gather(x, [5, 0, 0], axis=2),
            tf.gather(x, ids % 4, batch_dims=1),
            tf.gather(x, ids // 2, axis=2, batch_dims=1),
            tf.one_hot(tf.argmax(inputs[0], 2), 6, on_value=0.9, off_value=0.1),
            tf.cumsum(x, 1, exclusive=True, reverse=True),
            tf.reduce_prod(tf.cos(x), 3),
            tf.roll(x, 2, 2),
            tf.image.extract_patches(x, [1, 2, 2, 1], [1, 1, 2, 1], [1, 2, 1, 1], "VALID"),
            tf.nn.depth_to_space(x, 2),
            tf.nn.space_to_depth(x, 2),
        ]
        optimizer = tf_keras.optimizers.SGD(0.003)
        model = classifier(tf_keras, inputs, joined(tf_keras, parts), optimizer)
        self.assert_as_keras(model, ONE_RANK)
