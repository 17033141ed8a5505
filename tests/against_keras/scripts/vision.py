import numpy as np
import tensorflow as tf

from . import normal, pictures, script


@script
def vision_transformer(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class Patches(layers.Layer):
        def call(self, images):
            batch, height, width, channels = ops.shape(images)
            patches = ops.image.extract_patches(images, size=4)
            return ops.reshape(patches, (batch, (height // 4) * (width // 4), 16 * channels))

    class Encoder(layers.Layer):
        def __init__(self):
            super().__init__()
            self.project, self.places = layers.Dense(16), layers.Embedding(5, 16)
            self.token = self.add_weight(shape=(1, 1, 16), initializer="random_normal")

        def call(self, patches):
            token = ops.broadcast_to(self.token, (ops.shape(patches)[0], 1, 16))
            x = ops.concatenate([token, self.project(patches)], axis=1)
            return x + self.places(ops.expand_dims(ops.arange(5), 0))

    images, labels = pictures(rng, 40, 8), rng.integers(0, 6, (40, 1))
    normalize = layers.Normalization()
    normalize.adapt(images)
    inputs = keras.Input((8, 8, 3))
    x = Encoder()(Patches()(normalize(inputs)))
    y = layers.LayerNormalization(epsilon=1e-6)(x)
    x = x + layers.MultiHeadAttention(2, 8, use_bias=False)(y, y)
    x = x + layers.Dense(16)(layers.Dense(32, keras.activations.gelu)(x))
    model = keras.Model(inputs, layers.Dense(6)(x[:, 0]))
    model.compile(
        keras.optimizers.AdamW(1e-3, weight_decay=1e-2),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[
            keras.metrics.SparseCategoricalAccuracy(name="accuracy"),
            keras.metrics.SparseTopKCategoricalAccuracy(3, name="top-3"),
        ],
    )
    keep = keras.callbacks.ModelCheckpoint(
        "best.weights.h5", monitor="val_accuracy", save_best_only=True, save_weights_only=True
    )
    history = fit(
        model, x=images, y=labels, batch_size=16, epochs=2, validation_split=0.2, callbacks=[keep]
    )
    model.load_weights("best.weights.h5")
    return history


@script
def unet_with_a_dice_loss(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    def dice(truth, guess):
        truth, guess = ops.reshape(truth, [-1]), ops.reshape(guess, [-1])
        return (2 * ops.sum(truth * guess) + 1) / (ops.sum(truth) + ops.sum(guess) + 1)

    def loss(truth, guess):
        return ops.mean(keras.losses.binary_crossentropy(truth, guess)) + 1 - dice(truth, guess)

    def block(x, filters):
        x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
        return layers.Activation("tanh")(layers.BatchNormalization()(x))

    inputs = keras.Input((8, 8, 3))
    skip = block(layers.Lambda(lambda x: x / 255)(inputs), 4)
    x = layers.Conv2DTranspose(4, 2, strides=2)(block(layers.MaxPooling2D()(skip), 8))
    x = block(layers.concatenate([x, skip]), 4)
    model = keras.Model(inputs, layers.Conv2D(1, 1, activation="sigmoid")(x))
    model.compile(
        keras.optimizers.SGD(0.1, 0.9), loss, metrics=[dice, keras.metrics.BinaryIoU(name="iou")]
    )
    images = pictures(rng, 21, 8)
    masks = (images[..., :1] > 170).astype("float32")
    data = tf.data.Dataset.from_tensor_slices((images, masks)).batch(8).prefetch(tf.data.AUTOTUNE)
    return fit(model, data, epochs=2, validation_data=data.take(2))


@script(random=True)
def variational_autoencoder(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class Sampling(layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(7)

        def call(self, inputs):
            mean, log_variance = inputs
            terms = 1 + log_variance - ops.square(mean) - ops.exp(log_variance)
            self.add_loss(-0.005 * ops.mean(ops.sum(terms, axis=1)))
            noise = keras.random.normal((ops.shape(mean)[0], ops.shape(mean)[1]), seed=self.seeds)
            return mean + ops.exp(0.5 * log_variance) * noise

    class Autoencoder(keras.Model):
        def __init__(self):
            super().__init__()
            self.encode = keras.Sequential(
                [layers.Conv2D(4, 3, 2, "same", activation="relu"), layers.Flatten()]
            )
            self.mean, self.log_variance, self.sample = layers.Dense(2), layers.Dense(2), Sampling()
            self.decode = keras.Sequential(
                [
                    layers.Dense(64, "relu"),
                    layers.Reshape((4, 4, 4)),
                    layers.Conv2DTranspose(1, 3, 2, "same", activation="sigmoid"),
                ]
            )

        def call(self, images):
            x = self.encode(images)
            return self.decode(self.sample([self.mean(x), self.log_variance(x)]))

    images = (pictures(rng, 96, 8, 1) > 200).astype("float32")
    model = Autoencoder()
    model(images[:1])
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
    return fit(model, images, images, batch_size=32, epochs=4)


@script
def super_resolution(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class DepthToSpace(layers.Layer):
        def call(self, x):
            batch, height, width, depth = ops.shape(x)
            x = ops.reshape(x, [batch, height, width, 2, 2, depth // 4])
            x = ops.transpose(x, [0, 1, 3, 2, 4, 5])
            return ops.reshape(x, [batch, 2 * height, 2 * width, depth // 4])

    def psnr(truth, guess):
        return tf.image.psnr(truth, guess, max_val=1.0)

    inputs = keras.Input((None, None, 1))
    x = layers.Conv2D(8, 3, padding="same", activation="tanh", kernel_initializer="orthogonal")(
        inputs
    )
    model = keras.Model(inputs, DepthToSpace()(layers.Conv2D(4, 3, padding="same")(x)))
    rates = keras.optimizers.schedules.PiecewiseConstantDecay([3], [1e-2, 2e-3])
    model.compile(keras.optimizers.Adam(rates), "mae", metrics=[psnr])
    large = pictures(rng, 24, 8, 1) / 255
    return fit(model, large[:, ::2, ::2], large, batch_size=8, epochs=2)


@script(random=True)
def convnext_with_augmentation(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class StochasticDepth(layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(3)

        def call(self, x, training=None):
            if not training:
                return x
            shape = (ops.shape(x)[0],) + (1,) * (len(x.shape) - 1)
            return x / 0.9 * ops.floor(0.9 + keras.random.uniform(shape, seed=self.seeds))

    class LayerScale(layers.Layer):
        def build(self, shape):
            self.gamma = self.add_weight(
                shape=shape[-1:], initializer=keras.initializers.Constant(0.1)
            )

        def call(self, x):
            return x * self.gamma

    inputs = keras.Input((8, 8, 3))
    augment = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomRotation(0.02)])
    x = layers.Conv2D(8, 2, 2)(layers.Rescaling(1 / 255)(augment(inputs)))
    y = layers.LayerNormalization()(layers.DepthwiseConv2D(3, padding="same")(x))
    y = layers.Dense(8)(layers.Dense(16, "gelu")(y))
    x = layers.GlobalAveragePooling2D()(x + StochasticDepth()(LayerScale()(y)))
    model = keras.Model(inputs, layers.Dense(3, "softmax")(layers.Dropout(0.1)(x)))
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)
    model.compile(keras.optimizers.Adam(0.02), loss, metrics=["accuracy"])
    labels = keras.utils.to_categorical(rng.choice(3, 96, p=[0.8, 0.1, 0.1]), 3)
    return fit(model, pictures(rng, 96, 8), labels, batch_size=32, epochs=4)


@script
def siamese_with_a_contrastive_loss(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    def distance(pair):
        squares = ops.sum(ops.square(pair[0] - pair[1]), axis=1, keepdims=True)
        return ops.sqrt(ops.maximum(squares, keras.backend.epsilon()))

    def contrastive(truth, guess):
        apart = ops.square(ops.maximum(1 - guess, 0))
        return ops.mean((1 - truth) * ops.square(guess) + truth * apart)

    tower = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.BatchNormalization(),
            layers.Conv2D(4, 3, activation="tanh"),
            layers.AveragePooling2D(2),
            layers.Flatten(),
            layers.Dense(6, "tanh"),
        ]
    )
    inputs = [keras.Input((8, 8, 1)) for _ in range(2)]
    x = layers.Lambda(distance, output_shape=(1,))([tower(each) for each in inputs])
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(x))
    model.compile("rmsprop", contrastive, metrics=["accuracy"])
    pairs, labels = [normal(rng, 40, 8, 8, 1) for _ in range(2)], np.arange(40.0) % 2
    return fit(model, pairs, labels, validation_data=(pairs, labels), batch_size=16, epochs=2)


@script
def fine_tuning_in_two_stages(keras, fit, rng):
    layers = keras.layers

    class Batches(keras.utils.PyDataset):
        x, y = pictures(rng, 30, 8), rng.integers(0, 2, 30)

        def __len__(self):
            return 4

        def __getitem__(self, index):
            return self.x[8 * index : 8 * index + 8], self.y[8 * index : 8 * index + 8]

    inputs = keras.Input((8, 8, 3))
    x = layers.BatchNormalization()(layers.SeparableConv2D(8, 3, use_bias=False)(inputs))
    gate = layers.Dense(8, "sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    base = keras.Model(inputs, layers.Activation("swish")(x * gate))
    base.trainable = False
    inputs = keras.Input((8, 8, 3))
    x = base(keras.applications.mobilenet_v2.preprocess_input(inputs), training=False)
    model = keras.Model(inputs, layers.Dense(1)(layers.GlobalAveragePooling2D()(x)))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(), loss, metrics=[keras.metrics.BinaryAccuracy()])
    fit(model, Batches(), epochs=1)
    base.trainable = True
    model.compile(keras.optimizers.SGD(0.05), loss, metrics=[keras.metrics.BinaryAccuracy()])
    return fit(model, Batches(), initial_epoch=1, epochs=3, validation_data=Batches())


@script(keras_2=True)
def channel_and_spatial_attention(keras, fit, rng):
    layers, K = keras.layers, keras.backend

    class Attend(layers.Layer):
        def build(self, shape):
            self.squeeze, self.excite = layers.Dense(2, "tanh"), layers.Dense(shape[-1])
            self.where = layers.Conv2D(1, 3, padding="same", activation="sigmoid")

        def call(self, x):
            pooled = [pool(x, [1, 2], keepdims=True) for pool in (tf.reduce_mean, tf.reduce_max)]
            x *= tf.nn.sigmoid(tf.add_n([self.excite(self.squeeze(each)) for each in pooled]))
            maps = tf.stack([K.mean(x, axis=3), K.max(x, axis=3)], axis=-1)
            return tf.multiply(x, self.where(maps))

    def focal(truth, guess):
        guess = K.clip(guess, K.epsilon(), 1 - K.epsilon())
        return K.sum(-truth * K.pow(1 - guess, 2) * K.log(guess), axis=-1)

    model = keras.Sequential(
        [
            layers.Conv2D(8, 3, input_shape=(8, 8, 3), kernel_regularizer="l2"),
            layers.Activation(lambda x: x * tf.tanh(tf.math.softplus(x))),
            Attend(),
            layers.GlobalAveragePooling2D(),
            layers.Dense(3, "softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), focal, metrics=["accuracy"])
    labels = keras.utils.to_categorical(rng.integers(0, 3, 40))
    slower = keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 / (1 + epoch))
    return fit(model, normal(rng, 40, 8, 8, 3), labels, 16, 2, callbacks=[slower])
