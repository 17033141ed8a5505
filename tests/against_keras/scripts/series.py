import numpy as np

from . import normal, script


@script
def weather_forecast(keras, fit, rng):
    layers = keras.layers
    readings = normal(rng, 60, 3)
    windows = keras.utils.timeseries_dataset_from_array
    train = windows(readings[:40], readings[6:, :1], sequence_length=6, batch_size=16)
    later = windows(readings[40:-1], readings[46:, :1], sequence_length=6, batch_size=16)
    inputs = keras.Input((6, 3))
    model = keras.Model(inputs, layers.Dense(1)(layers.LSTM(8)(inputs)))
    model.compile(
        keras.optimizers.Adam(0.01),
        keras.losses.Huber(),
        metrics=[keras.metrics.RootMeanSquaredError()],
    )
    stop = keras.callbacks.EarlyStopping(patience=1, min_delta=1, restore_best_weights=True)
    return fit(model, train, epochs=9, validation_data=later, callbacks=[stop])


@script
def quantiles_from_a_wavenet(keras, fit, rng):
    layers, ops = keras.layers, keras.ops

    class Gated(layers.Layer):
        def __init__(self, dilation):
            super().__init__()
            self.conv = layers.Conv1D(8, 2, padding="causal", dilation_rate=dilation)

        def call(self, x):
            both = self.conv(x)
            return x + ops.tanh(both[..., :4]) * ops.sigmoid(both[..., 4:])

    class Forecaster(keras.Model):
        def __init__(self):
            super().__init__()
            self.stem, self.head = layers.Dense(4), layers.Dense(3)
            self.blocks = [Gated(2**level) for level in range(3)]

        def call(self, series):
            mean, deviation = ops.mean(series, 1, keepdims=True), ops.std(series, 1, keepdims=True)
            x = self.stem((series - mean) / (deviation + 1e-3))
            for block in self.blocks:
                x = block(x)
            return ops.cumsum(self.head(x[:, -1]), axis=-1) * deviation[:, 0] + mean[:, 0]

    def pinball(truth, guess):
        levels, error = ops.convert_to_tensor([0.1, 0.5, 0.9]), truth - guess
        return ops.mean(ops.maximum(levels * error, (levels - 1) * error), axis=-1)

    series, model = normal(rng, 40, 9, 1), Forecaster()
    model(series[:1, :-1])
    model.compile(keras.optimizers.SGD(0.1, 0.9, nesterov=True), pinball)
    recent = np.linspace(0.5, 1.5, 40)
    return fit(model, series[:, :-1], series[:, -1], 16, 2, sample_weight=recent)


@script
def next_frame(keras, fit, rng):
    layers = keras.layers
    inputs = keras.Input((None, 5, 5, 1))
    x = layers.ConvLSTM2D(4, 3, padding="same", return_sequences=True)(inputs)
    x = layers.BatchNormalization()(x)
    model = keras.Model(inputs, layers.Conv3D(1, 3, padding="same", activation="sigmoid")(x))
    model.compile(keras.optimizers.SGD(0.1), keras.losses.binary_crossentropy)
    films = rng.random((20, 4, 5, 5, 1))
    slower = keras.callbacks.ReduceLROnPlateau("loss", patience=1, min_delta=1)
    return fit(model, films[:, :-1], films[:, 1:], batch_size=8, epochs=3, callbacks=[slower])
