"""Models with code of their own train as in Keras."""

import numpy as np
from live_support import (
    Case,
    around,
    check,
    hpf,
    keras,
    needs_keras_2,
    needs_tensorflow,
    noise,
    tf,
    tf_keras,
)

L, ops = keras.layers, keras.ops


def ids(count, *shape):
    return np.random.default_rng(count).integers(0, count, shape)


def padded(count, *shape):
    """Ids that end in zeros, each row after another length."""
    lengths = 2 + ids(shape[1] - 1, shape[0], 1)
    return (1 + ids(count - 1, *shape)) * (np.arange(shape[1]) < lengths)


def compiled(model, loss="mse", **settings):
    model.compile("sgd", loss, **settings)
    return model


class Keras3(Case):
    def test_a_vision_transformer(self):
        class Patches(L.Layer):
            def build(self, shape):
                self.project, self.places = L.Dense(8), L.Embedding(9, 8)
                self.token = self.add_weight(shape=(1, 1, 8))

            def call(self, images):
                count, height, _, depth = ops.shape(images)
                patches = ops.image.extract_patches(images, size=2)
                x = self.project(ops.reshape(patches, (count, (height // 2) ** 2, 4 * depth)))
                x += self.places(ops.expand_dims(ops.arange(0, 9), axis=0))
                return ops.concatenate([ops.broadcast_to(self.token, (count, 1, 8)), x], axis=1)

        class Attention(L.Layer):
            def build(self, shape):
                self.qkv, self.gain = L.Dense(24), self.add_weight(shape=(), initializer="ones")

            def call(self, x):
                qkv = ops.transpose(ops.reshape(self.qkv(x), (-1, 10, 3, 2, 4)), (2, 0, 3, 1, 4))
                scores = qkv[0] @ ops.swapaxes(qkv[1], -1, -2) / ops.exp(self.gain)
                mixed = ops.einsum("bhij,bhjd->bihd", ops.softmax(scores), qkv[2])
                return L.Add()([x, L.Reshape((10, 8))(mixed)])

        self.agrees(lambda: around(keras, (6, 6, 3), Patches(), Attention(), lambda x: x[:, 0]))

    def test_custom_blocks_give_the_units_of_plain_layers(self):
        class Block(L.Layer):
            def build(self, shape):
                self.attend, self.norm = (
                    L.MultiHeadAttention(2, 4, dropout=0.1),
                    L.LayerNormalization(),
                )
                self.feed = keras.Sequential([L.Dense(16, "gelu"), L.Dense(8), L.Dropout(0.1)])

            def call(self, x, training=False):
                causal = ops.tril(ops.ones((ops.shape(x)[1],) * 2))
                x = self.norm(x + self.attend(x, x, attention_mask=causal, training=training))
                return x + self.feed(x)

        def plain(x):
            attended = L.MultiHeadAttention(2, 4, dropout=0.1)(x, x, use_causal_mask=True)
            x = L.LayerNormalization()(L.Add()([x, attended]))
            return L.Add()([x, L.Dropout(0.1)(L.Dense(8)(L.Dense(16, "gelu")(x)))])

        def units(*layers):
            header = check(around(keras, (6, 8), *layers)).lowered.header
            return [
                (unit["op"], unit["inputs"], {**unit["settings"], "name": ""})
                for unit in header["units"]
            ]

        self.assertEqual(units(Block(), Block()), units(plain, plain))

    def test_tracing_leaves_keras_as_it_was(self):
        backend = keras.src.backend
        owners = [backend, backend.numpy, backend.random, backend.Variable, L.Layer, L.Conv2D]
        model = around(keras, (4,), L.Lambda(lambda x: x if x[0, 0] else x, output_shape=(4,)))
        before = [dict(vars(owner)) for owner in owners]
        check(around(keras, (4,), L.Lambda(ops.sin)))
        self.assertRaises(hpf.InputError, check, model)
        self.assertEqual([dict(vars(owner)) for owner in owners], before)

    def test_a_decoder_with_tied_embeddings_and_a_masked_loss(self):
        class Decoder(keras.Model):
            def __init__(self):
                super().__init__()
                self.words, self.attend = L.Embedding(11, 8), L.MultiHeadAttention(2, 4)

            def call(self, tokens):
                count, length = ops.shape(tokens)
                angles = ops.arange(length, dtype="float32")[:, None] / 10 ** ops.arange(4.0)
                x = self.words(tokens) + ops.concatenate([ops.sin(angles), ops.cos(angles)], -1)
                causal = ops.cast(ops.arange(length)[:, None] >= ops.arange(length), "int32")
                x += self.attend(x, x, attention_mask=ops.tile(causal[None], (count, 1, 1)))
                shown = ops.minimum(ops.cast(tokens[:, None, :] > 0, "int32"), causal)
                x += self.attend(x, x, attention_mask=shown)
                return ops.matmul(x, ops.transpose(self.words.embeddings))

        def masked(truth, logits):
            each = keras.losses.SparseCategoricalCrossentropy(True, reduction=None)(truth, logits)
            mask = ops.cast(truth != 0, each.dtype)
            return ops.sum(each * mask) / ops.sum(mask)

        self.agrees(lambda: compiled(Decoder(), masked), padded(11, 24, 6), padded(10, 24, 6))

    def test_masks_through_layers_of_ones_own(self):
        class Embed(L.Layer):
            def build(self, shape):
                self.words, self.places = L.Embedding(9, 4), self.add_weight(shape=(6, 4))

            def call(self, tokens):
                return self.words(tokens) + self.places[: ops.shape(tokens)[1]]

            def compute_mask(self, tokens, mask=None):
                return ops.not_equal(tokens, 0)

        class Pool(L.Layer):
            def call(self, x, mask=None):
                shown = ops.cast(mask, x.dtype)[..., None]
                return ops.sum(x * shown, 1) / ops.sum(shown, 1)

        def make():
            tokens = keras.Input((6,), dtype="int32")
            x = Embed()(tokens)
            x, *state = L.LSTM(4, return_sequences=True, return_state=True)(x)
            x = L.Add()([L.LSTM(4, return_sequences=True)(x, initial_state=state), x])
            x = L.MultiHeadAttention(2, 2)(x, x)
            return compiled(keras.Model(tokens, L.Dense(2)(Pool()(x))))

        self.agrees(make, padded(9, 24, 6), noise(24, 2))

    def test_shifted_windows(self):
        class Windows(L.Layer):
            def build(self, shape):
                self.qkv, self.table = L.Dense(12), self.add_weight(shape=(9, 2))
                self.norm = L.BatchNormalization()

            def call(self, x):
                x = ops.reshape(ops.roll(x, (-1, -1), (1, 2)), (-1, 2, 2, 2, 2, 4))
                x = ops.reshape(ops.transpose(x, (0, 1, 3, 2, 4, 5)), (-1, 4, 4))
                qkv = ops.reshape(self.qkv(self.norm(x)), (-1, 4, 3, 2, 2))
                q, k, v = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)))
                bias = ops.take(self.table, ids(9, 16), axis=0)
                scores = q @ ops.transpose(k, (0, 1, 3, 2))
                scores += ops.transpose(ops.reshape(bias, (4, 4, 2)), (2, 0, 1))[None]
                scores = ops.reshape(scores, (-1, 4, 2, 4, 4)) + noise(1, 4, 1, 4, 4)
                x = ops.softmax(ops.reshape(scores, (-1, 2, 4, 4))) @ v
                return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, 4, 4, 4))

        self.agrees(lambda: around(keras, (4, 4, 4), L.Dense(4), Windows()))

    def test_losses_over_the_batch_and_with_weights(self):
        class Dice(keras.losses.Loss):
            def call(self, truth, guess):
                return 1 - (2 * ops.sum(truth * guess) + 1) / (ops.sum(truth) + ops.sum(guess) + 1)

        def focal(truth, guess):
            return keras.losses.binary_crossentropy(truth, guess) * (1 - guess[..., 0]) ** 2

        def make():
            image = keras.Input((4, 4, 2))
            x = L.Conv2D(3, 3, padding="same", activation="tanh")(image)
            outputs = [L.Conv2D(1, 1, activation="sigmoid")(x) for _ in range(4)]
            losses = [Dice(), focal, keras.losses.Tversky(), lambda a, b: ops.mean(abs(a - b))]
            return compiled(keras.Model(image, outputs), losses, loss_weights=[1, 2, 0.5, 3])

        x, y = noise(24, 4, 4, 2), [ids(2, 24, 4, 4, 1).astype("f")] * 4
        self.agrees(make, x, y)
        self.agrees(make, x, y, sample_weight=[1 + ids(3, 24, 4, 4).astype("f")] * 4)

    def test_an_autoencoder_with_only_added_losses(self):
        class Sampling(L.Layer):
            def __init__(self):
                super().__init__()
                self.seeds = keras.random.SeedGenerator(1)

            def call(self, inputs):
                mean, spread = ops.split(inputs, 2, axis=-1)
                self.add_loss(-0.5 * ops.mean(1 + spread - ops.square(mean) - ops.exp(spread)))
                draws = keras.random.normal(ops.shape(mean), stddev=1e-6, seed=self.seeds)
                return mean + ops.exp(0.5 * spread) * draws

        class Autoencoder(keras.Model):
            def __init__(self):
                super().__init__()
                self.chain = keras.Sequential([L.Dense(4), Sampling(), L.Dense(5)])

            def call(self, x):
                self.add_loss(ops.sum(ops.square(self.chain(x) - x), axis=-1) / 50)
                return x

        self.agrees(lambda: compiled(Autoencoder(), None), noise(24, 5), None)

    def test_code_that_depends_on_training(self):
        class Twice(L.Layer):
            def build(self, shape):
                self.dense, self.norm, self.fixed = (
                    L.Dense(4),
                    *(L.BatchNormalization() for _ in "ab"),
                )

            def call(self, x, training=None):
                x = self.norm(self.dense(2 * x if training else x))
                if training:
                    self.add_loss(ops.mean(x**4))
                return self.fixed(x + 1 if training is True else x, training=False)

        self.agrees(lambda: around(keras, (4,), Twice(), Twice()), validation_split=0.25)

    def test_stochastic_depth_draws_only_in_training(self):
        class Depth(L.Layer):
            def call(self, x, training=False):
                if not training:
                    return x
                return x / 0.75 * ops.floor(0.75 + keras.random.uniform((ops.shape(x)[0], 1)))

        model = keras.Sequential([keras.Input((1,)), L.Dense(1, None, False, "ones"), Depth()])
        model.compile(keras.optimizers.SGD(0.0), "mse")
        x = np.ones((4000, 1), "f")
        history = self.fit(model, x, x, batch_size=500, validation_data=(x, x)).history
        self.assertAlmostEqual(history["loss"][0], 1 / 3, delta=0.03)
        self.assertEqual(history["val_loss"], [0])

    def test_activations_regularizers_and_subclasses(self):
        class Doubled(L.Dense):
            def call(self, x):
                return 2 * super().call(x)

        class Standardized(L.Conv2D):
            def convolution_op(self, x, kernel):
                return ops.conv(x, kernel / ops.std(kernel, (0, 1, 2)) / 9, padding="same")

        def orthogonal(kernel):
            return 0.1 * ops.sum(ops.square(ops.dot(ops.transpose(kernel), kernel) - ops.eye(3)))

        def make():
            return around(
                *(keras, (4, 4, 2), Standardized(2, 3, padding="same")),
                L.Conv2D(16, 1, kernel_regularizer=lambda kernel: ops.mean(kernel**4)),
                L.Conv2D(16, 1, kernel_regularizer=lambda kernel: ops.mean(kernel**4)),
                L.Dense(3, lambda x: x * ops.tanh(ops.softplus(x)), kernel_regularizer=orthogonal),
                Doubled(3, L.PReLU(), activity_regularizer=keras.regularizers.L1L2(0.01, 0.01)),
                L.TimeDistributed(keras.Sequential([L.Dense(2), L.Lambda(ops.sin)])),
            )

        self.agrees(make)

    def test_many_functions(self):
        class Many(L.Layer):
            def build(self, shape):
                self.kernel, self.bias = (self.add_weight(shape=s) for s in ((3, 3, 4, 4), (4,)))
                self.heads, self.depths = (
                    self.add_weight(shape=s) for s in ((4, 2, 3), (2, 2, 4, 1))
                )

            def call(self, x):
                order = ops.cast(ops.argmax(x, axis=-1, keepdims=True), "int32")
                results = [
                    ops.conv(x, self.kernel, 2, "same") + self.bias,
                    ops.depthwise_conv(x, self.depths),
                    ops.einsum("bijc,chd->bhijd", x, self.heads),
                    ops.tensordot(x, self.heads, 1),
                    ops.max_pool(x, 2) * ops.average_pool(x, 3, 2, "same"),
                    ops.image.resize(x, (3, 5)),
                    ops.image.extract_patches(x, 3, 2, padding="same"),
                    ops.pad(x, [(0, 0), (1, 2), (0, 0), (1, 0)]),
                    ops.pad(x, [(0, 0), (1, 2), (2, 0), (0, 0)], "reflect"),
                    ops.take_along_axis(x, order, -1) + ops.one_hot(order[..., 0], 4),
                    ops.cumsum(ops.flip(x, 1), 2) + ops.tril(x),
                    ops.stack(ops.unstack(x, axis=2)[::-1], 1) + ops.repeat(x[:, :2], 2, 1),
                    ops.where(x > 0, ops.gelu(x), ops.leaky_relu(x)) + ops.stop_gradient(x) % 2,
                    ops.normalize(x) + ops.logsumexp(x, 1, True) + ops.log_softmax(x, 2),
                    ops.norm(x, axis=-1) + ops.var(x, -1) + ops.clip(x, -1, 1)[..., 0],
                    ops.dot_product_attention(x, x * 2, x, is_causal=True),
                    ops.maximum(x, 0.5) + keras.activations.relu(x, 0.1, 2) + ops.glu(x)[..., :1],
                    x - ops.mean(x, axis=0),
                    ops.fft2((x, ops.zeros_like(x)))[0] / 4 + ops.rms_normalization(x, self.bias),
                    ops.batch_normalization(x, self.bias, ops.ones((4,)), -1),
                ]
                return ops.concatenate([L.Flatten()(r) for r in results], 1) / 9

        self.agrees(lambda: around(keras, (4, 4, 2), L.Dense(4), Many()))

    @needs_tensorflow
    def test_strings_and_lookups_run_in_keras(self):
        words = np.array(["a", "b", "c", "d", "e", "f"])
        text = np.array([" ".join(row) for row in words[ids(6, 24, 3)]], object)

        def make():
            inputs = {
                "text": keras.Input((1,), dtype="string", name="text"),
                "code": keras.Input((1,), dtype="int64", name="code"),
                "age": keras.Input((1,), name="age"),
            }
            tokens = L.TextVectorization(vocabulary=words[:5], output_sequence_length=4)
            parts = [
                L.GlobalAveragePooling1D()(
                    L.Embedding(7, 3, mask_zero=True)(tokens(inputs["text"]))
                ),
                L.IntegerLookup(vocabulary=[2, 4], output_mode="one_hot")(inputs["code"] * 2),
                L.Normalization(mean=1.0, variance=4.0)(inputs["age"]),
            ]
            return compiled(keras.Model(inputs, L.Dense(2)(L.Concatenate()(parts))))

        self.agrees(make, {"text": text, "code": ids(4, 24), "age": noise(24)}, noise(24, 2))

    @needs_tensorflow
    def test_tensorflow_functions(self):
        self.agrees(lambda: in_tensorflow(keras))


def in_tensorflow(K):
    class Mixed(K.layers.Layer):
        def build(self, shape):
            self.kernel = self.add_weight(name="kernel", shape=(4, 4))
            self.gain = self.add_weight(name="gain", shape=(4,), initializer="ones")
            self.table = self.add_weight(name="table", shape=(5, 4))

        @tf.function
        def mix(self, x):
            return tf.nn.bias_add(tf.matmul(x, self.kernel, transpose_b=True), self.gain)

        def call(self, x):
            shape = tf.shape(x)
            x = (
                self.mix(x) * tf.exp(self.gain)
                + 0.5 * self.gain
                + tf.gather(self.table, [4, 0, 0, 1])
            )
            patches = tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID")
            lower = tf.linalg.band_part(tf.ones_like(x), -1, 0)
            mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
            first, rest = tf.split(x, [1, -1], axis=-1)
            results = [
                tf.nn.depth_to_space(x, 2),
                tf.ensure_shape(tf.reshape(patches, tf.concat([shape[:1], [64]], 0)), [None, 64]),
                tf.nn.softmax(tf.einsum("bhid,bhjd->bhij", x, x) - 1e9 * (1 - lower)),
                (x - mean) * tf.math.rsqrt(variance + 1e-3),
                tf.where(first > 0, rest, tf.zeros_like(rest)) + tf.ones((shape[0], 1, 1, 1)),
                tf.pad(tf.nn.gelu(x), [[0, 0], [1, 0], [0, 0], [0, 0]])[:, :-1, tf.newaxis],
                tf.cumsum(x, 1, exclusive=True) / tf.cast(shape[-1], tf.float32),
                tf.nn.conv2d(x, self.kernel[None, None], 1, "SAME"),
            ]
            return tf.concat([K.layers.Flatten()(each) for each in results], -1) / 4

    return around(K, (4, 4, 2), K.layers.Dense(4), Mixed())


@needs_keras_2
class Keras2(Case):
    def test_tensorflow_functions(self):
        self.agrees(lambda: in_tensorflow(tf_keras))

    def test_a_siamese_network_in_the_backends_functions(self):
        K, B = tf_keras, tf_keras.backend

        def distance(pair):
            return B.sqrt(B.maximum(B.sum(B.square(pair[0] - pair[1]), 1, True), B.epsilon()))

        def contrastive(truth, guess):
            truth = B.cast(truth, B.dtype(guess))
            loss = B.mean(truth * B.square(guess) + (1 - truth) * B.square(B.relu(1 - guess)))
            return loss + B.mean(B.binary_crossentropy(truth, B.sigmoid(guess)))

        def make():
            inputs, tower = [K.Input((4,)), K.Input((4,))], K.layers.Dense(3, "tanh")
            left, right = tower(inputs[0]), tower(inputs[1])
            left = B.batch_dot(B.expand_dims(left), B.expand_dims(right, 1))[:, 0]
            left = tf.reshape(left, [tf.shape(left)[0], 3]) + B.dot(right, B.constant(noise(3, 3)))
            model = K.Model(inputs, K.layers.Lambda(distance)([left, right]))
            model.add_loss(0.1 * tf.reduce_mean(tf.square(right)))
            return compiled(model, contrastive)

        self.agrees(make, [noise(24, 4), noise(24, 4)[::-1]], ids(2, 24))

    def test_a_translator_with_states_and_masks(self):
        K = tf_keras

        class Translator(K.Model):
            def __init__(self):
                super().__init__()
                self.words, self.head = (
                    K.layers.Embedding(9, 4, mask_zero=True),
                    K.layers.Dense(9, "softmax"),
                )
                self.encode = K.layers.GRU(4, return_state=True, return_sequences=True)
                self.decode = K.layers.GRU(4, return_sequences=True)
                self.attend = K.layers.MultiHeadAttention(2, 2)

            def call(self, pair):
                source, state = self.encode(self.words(pair["source"]))
                x = self.decode(self.words(pair["target"]), initial_state=state)
                return self.head(self.attend(x, source))

        x = {"source": padded(9, 24, 5), "target": padded(8, 24, 4)}
        self.agrees(
            lambda: compiled(Translator(), "sparse_categorical_crossentropy"), x, ids(9, 24, 4)
        )
        self.agrees(
            lambda: compiled(
                Translator(), lambda a, b: K.losses.sparse_categorical_crossentropy(a, b)
            ),
            *(x, ids(9, 24, 4)),
        )
