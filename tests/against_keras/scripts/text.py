import numpy as np
import tensorflow as tf

from . import script, sentences

WORDS = np.array(
    ["the", "a", "film", "plot", "was", "is", "dull", "fine", "great", "poor", "and", "not"]
)


@script
def gpt_with_tied_embeddings(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class Attention(layers.Layer):
        def __init__(self):
            super().__init__()
            self.project, self.join = layers.Dense(48, use_bias=False), layers.Dense(16)

        def call(self, x):
            batch, length, width = ops.shape(x)
            q, k, v = (
                ops.transpose(ops.reshape(part, (batch, length, 2, 8)), (0, 2, 1, 3))
                for part in ops.split(self.project(x), 3, axis=-1)
            )
            scores = ops.matmul(q, ops.swapaxes(k, -1, -2)) / ops.sqrt(8.0)
            visible = ops.arange(length)[:, None] >= ops.arange(length)
            mixed = ops.softmax(ops.where(visible, scores, -1e9)) @ v
            return self.join(
                ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (batch, length, width))
            )

    class Gpt(keras.Model):
        def __init__(self):
            super().__init__()
            self.words, self.places = layers.Embedding(30, 16), layers.Embedding(8, 16)
            self.attend = Attention()
            self.feed = keras.Sequential([layers.Dense(32, "gelu"), layers.Dense(16)])
            self.norms = [layers.LayerNormalization() for _ in range(3)]

        def call(self, ids):
            x = self.words(ids) + self.places(ops.arange(ops.shape(ids)[1]))
            x += self.attend(self.norms[0](x))
            x += self.feed(self.norms[1](x))
            return ops.matmul(self.norms[2](x), ops.transpose(self.words.embeddings))

    class Warmup(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            step = ops.cast(step + 1, "float32")
            return 0.01 * ops.minimum(ops.rsqrt(step), step * 3**-1.5)

    ids, model = rng.integers(0, 30, (40, 9)), Gpt()
    model(ids[:1, :-1])
    optimizer = keras.optimizers.AdamW(Warmup(), weight_decay=0.1, global_clipnorm=1.0)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"])
    data = tf.data.Dataset.from_tensor_slices(ids).batch(16).map(lambda x: (x[:, :-1], x[:, 1:]))
    return fit(model, data, epochs=2)


@script
def reviews_as_strings(keras, fit, rng):
    layers = keras.layers
    texts = [" ".join(rng.choice(WORDS, rng.integers(2, 9))).capitalize() + "!" for _ in range(40)]
    vectorize = layers.TextVectorization(max_tokens=12, output_sequence_length=8)
    vectorize.adapt(texts)
    inputs = keras.Input((1,), dtype="string")
    x = layers.Conv1D(8, 3, activation="tanh")(layers.Embedding(12, 8)(vectorize(inputs)))
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(layers.GlobalMaxPooling1D()(x)))
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy", metrics=["accuracy"])
    labels = [int("great" in text) for text in texts]
    data = tf.data.Dataset.from_tensor_slices((texts, labels)).batch(16).cache()
    return fit(model, data, validation_data=data.take(1), epochs=2)


@script
def translation_with_masks(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class Positions(layers.Layer):
        def __init__(self):
            super().__init__()
            self.words = layers.Embedding(20, 8)
            angles = np.arange(6)[:, None] / 100 ** (np.arange(4) / 4)
            self.table = np.concatenate([np.sin(angles), np.cos(angles)], -1).astype("float32")

        def call(self, ids):
            return self.words(ids) * 8**0.5 + self.table[: ids.shape[1]]

        def compute_mask(self, ids, mask=None):
            return ops.not_equal(ids, 0)

    class Block(layers.Layer):
        def __init__(self):
            super().__init__()
            self.supports_masking = True
            self.attend, self.norm = layers.MultiHeadAttention(2, 4), layers.LayerNormalization()

        def call(self, x, context, context_mask=None):
            hidden = ops.cast(context_mask[:, None, :], "int32")
            return self.norm(x + self.attend(x, context, attention_mask=hidden))

    source = keras.Input((None,), dtype="int64", name="source")
    target = keras.Input((None,), dtype="int64", name="target")
    encoded = Positions()(source)
    x = Block()(Positions()(target), Block()(encoded, encoded))
    model = keras.Model({"source": source, "target": target}, layers.Dense(20, "softmax")(x))
    loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=0)
    model.compile(keras.optimizers.SGD(0.1), loss, metrics=["accuracy"])
    given, wanted = sentences(rng, 40, 6, 20), sentences(rng, 40, 6, 20)
    return fit(model, {"source": given, "target": wanted[:, :-1]}, wanted[:, 1:], 16, 2)


@script
def tagging_with_a_masked_loss(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class NonPadding(keras.losses.Loss):
        def call(self, truth, guess):
            losses = keras.losses.sparse_categorical_crossentropy(truth, guess)
            real = ops.cast(truth > 0, "float32")
            return ops.sum(losses * real) / ops.sum(real)

    model = keras.Sequential(
        [
            keras.Input((6,), dtype="int32"),
            layers.Embedding(20, 8),
            layers.Bidirectional(layers.GRU(4, return_sequences=True)),
            layers.TimeDistributed(layers.Dense(5, "softmax")),
        ]
    )
    model.compile(keras.optimizers.SGD(0.3), NonPadding())
    ids = sentences(rng, 40, 6, 20)
    return fit(model, ids, (ids > 0) * (1 + ids % 4), batch_size=16, epochs=2)


@script(keras_2=True)
def lstm_with_attention_pooling(keras, fit, rng):
    layers, K = keras.layers, keras.backend

    class Pool(layers.Layer):
        def build(self, shape):
            self.kernel = self.add_weight("kernel", (shape[-1], 1), initializer="glorot_uniform")

        def call(self, x, mask=None):
            shares = K.exp(K.squeeze(K.tanh(K.dot(x, self.kernel)), -1)) * K.cast(mask, K.floatx())
            shares /= K.sum(shares, axis=1, keepdims=True) + K.epsilon()
            return K.sum(x * K.expand_dims(shares), axis=1)

        def compute_mask(self, inputs, mask=None):
            return None

    vectors = keras.initializers.Constant(rng.standard_normal((20, 8)))
    model = keras.Sequential(
        [
            layers.Embedding(20, 8, vectors, mask_zero=True, input_length=6, trainable=False),
            layers.LSTM(6, return_sequences=True),
            Pool(),
            layers.Dense(3, "softmax"),
        ]
    )
    model.compile("adamax", "sparse_categorical_crossentropy", metrics=["acc"])
    ids, labels = sentences(rng, 40, 6, 20), rng.integers(0, 3, 40)
    log = keras.callbacks.CSVLogger("log.csv")
    return fit(model, ids, labels, 16, 2, validation_split=0.2, callbacks=[log])
