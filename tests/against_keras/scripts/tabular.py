import numpy as np
import tensorflow as tf

from . import normal, script


@script
def census_with_mixed_columns(keras, fit, rng):
    layers = keras.layers
    columns = {
        "age": 40 + 10 * normal(rng, 40),
        "children": rng.integers(0, 4, 40),
        "trade": rng.choice(["baker", "smith", "clerk"], 40),
    }
    inputs = {
        name: keras.Input((1,), name=name, dtype=dtype)
        for name, dtype in zip(columns, ("float32", "int64", "string"))
    }
    normalize, lookup = layers.Normalization(), layers.StringLookup()
    normalize.adapt(columns["age"][:, None])
    lookup.adapt(columns["trade"])
    features = [
        normalize(inputs["age"]),
        layers.Discretization([30.0, 40.0, 50.0], output_mode="one_hot")(inputs["age"]),
        layers.IntegerLookup(vocabulary=[0, 1, 2], output_mode="one_hot")(inputs["children"]),
        layers.Flatten()(layers.Embedding(4, 3)(lookup(inputs["trade"]))),
    ]
    x = layers.Dense(8, "tanh")(layers.concatenate(features))
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(x))
    model.compile(keras.optimizers.SGD(0.3), "binary_crossentropy", metrics=["accuracy"])
    data = tf.data.Dataset.from_tensor_slices((columns, rng.integers(0, 2, 40))).batch(16)
    return fit(model, data, epochs=2, validation_data=data)


@script
def rare_frauds(keras, fit, rng):
    layers, metrics = keras.layers, keras.metrics
    model = keras.Sequential(
        [keras.Input((6,)), layers.Dense(16, "relu"), layers.Dense(1, "sigmoid")]
    )
    watched = [
        metrics.FalseNegatives(name="fn"),
        metrics.TruePositives(name="tp"),
        metrics.AUC(curve="PR", name="prc"),
        metrics.F1Score(threshold=0.5, average="micro"),
    ]
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=watched)
    x = normal(rng, 100, 6)
    y = (x[:, :1] > 1).astype("uint8")
    keep = keras.callbacks.ModelCheckpoint("fraud_{epoch}.keras")
    weights = {0: 1 / (y == 0).sum(), 1: 1 / y.sum()}
    return fit(
        model, x, y, 64, 2, callbacks=[keep], validation_data=(x[:30], y[:30]), class_weight=weights
    )


@script
def variable_selection_for_two_tasks(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class GatedResidual(layers.Layer):
        def __init__(self, units):
            super().__init__()
            self.hidden, self.linear = layers.Dense(units, "elu"), layers.Dense(units)
            self.gate, self.project = layers.Dense(units, "sigmoid"), layers.Dense(units)
            self.norm = layers.LayerNormalization()

        def call(self, inputs):
            x = self.hidden(inputs)
            return self.norm(self.project(inputs) + self.linear(x) * self.gate(x))

    class Select(layers.Layer):
        def __init__(self):
            super().__init__()
            self.each = [GatedResidual(4) for _ in range(3)]
            self.shares = layers.Dense(3, "softmax")

        def call(self, features):
            shares = ops.expand_dims(self.shares(ops.concatenate(features, -1)), -1)
            x = ops.stack([net(feature) for net, feature in zip(self.each, features)], axis=1)
            return ops.squeeze(ops.matmul(ops.transpose(shares, (0, 2, 1)), x), axis=1)

    inputs = [keras.Input((2,)) for _ in range(3)]
    x = Select()(inputs)
    outputs = [layers.Dense(1, name="price")(x), layers.Dense(3, "softmax", name="grade")(x)]
    model = keras.Model(inputs, outputs)
    model.compile(
        keras.optimizers.SGD(0.05),
        loss={"price": "mse", "grade": "sparse_categorical_crossentropy"},
        loss_weights={"price": 0.3, "grade": 1.0},
        metrics={"price": ["mae"], "grade": ["accuracy"]},
    )
    targets = {"price": normal(rng, 40), "grade": rng.integers(0, 3, 40)}
    return fit(model, [normal(rng, 40, 2) for _ in inputs], targets, 16, 2, validation_split=0.2)


@script
def deep_and_cross_recommender(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class Orthogonal(keras.regularizers.Regularizer):
        def __call__(self, kernel):
            return 0.01 * ops.sum(ops.square(ops.transpose(kernel) @ kernel - ops.eye(8)))

    class Cross(layers.Layer):
        def build(self, shape):
            self.kernel = self.add_weight(shape=(8, 8), regularizer=Orthogonal())
            self.bias = self.add_weight(shape=(8,), initializer="zeros")

        def call(self, first, x):
            return first * (ops.einsum("bi,ij->bj", x, self.kernel) + self.bias) + x

    class Recommender(keras.Model):
        def __init__(self):
            super().__init__()
            self.users, self.films = (
                layers.Embedding(15, 4, "he_normal", keras.regularizers.l2(1e-3)) for _ in range(2)
            )
            self.cross, self.head = Cross(), layers.Dense(1)

        def call(self, inputs):
            user, film = self.users(inputs["user"]), self.films(inputs["film"])
            x = ops.concatenate([user, film], -1)
            return self.head(self.cross(x, x)) + ops.sum(user * film, -1, keepdims=True)

    ids, model = {name: rng.integers(0, 15, 40) for name in ("user", "film")}, Recommender()
    model({name: values[:1] for name, values in ids.items()})
    model.compile(keras.optimizers.SGD(0.05), "mse", metrics=[keras.metrics.R2Score()])
    return fit(model, ids, np.float32(rng.integers(1, 6, (40, 1))), batch_size=16, epochs=2)
