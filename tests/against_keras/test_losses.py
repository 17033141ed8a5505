"""Sample weights, class weights, masks and metrics, by the commands and by Keras."""

import tempfile
from pathlib import Path

import numpy as np
import test_commands
from live_support import keras, needs_keras_2, tf_keras
from test_commands import BATCH, PINS, SAMPLES, TOKENS

STEPS = 6
ONE, DIVIDED, WHOLE = "1 1 1 1 gpipe onednn", "2 2 2 1 zb-h1 onednn", "2 2 1 1 1f1b onednn"


def tokens(random):
    kept = np.arange(STEPS) < random.integers(2, STEPS + 1, (SAMPLES, 1))
    return random.integers(1, TOKENS, (SAMPLES, STEPS), dtype=np.int32) * kept


class Losses(test_commands.Commands):
    def assert_history(self, model, arrays, layouts, options=(), **fit):
        """Every key of Keras's history, for an epoch that validates on its own samples."""
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        model.save(str(self.folder / f"model.{self.ending}"))
        both = {f"{key}_{split}": v for key, v in arrays.items() for split in ("train", "val")}
        np.savez(self.folder / "data", **both)
        given = (fit["x"], fit["y"], fit.get("sample_weight"))
        model.run_eagerly = True
        history = model.fit(
            **fit, batch_size=BATCH, shuffle=False, verbose=0, validation_data=given
        ).history
        for layout in layouts:
            pins = [word for pin in zip(PINS, layout.split()) for word in pin]
            file = f"model.{self.ending}"
            self.command("hpf-tune", file, "--batch", BATCH, "--oversubscribe", *pins)
            run = self.command("hpf-run", "plan.db", "--data", "data.npz", "--no-shuffle", *options)
            for key, (value,) in history.items():
                with self.subTest(layout=layout, key=key):
                    own = "validation_" + key[4:] if key.startswith("val_") else key
                    np.testing.assert_allclose(run["epochs"][0][own], value, rtol=1e-4)

    def accuracy(self):
        return self.K.metrics.SparseCategoricalAccuracy(name="accuracy")

    def masked_steps(self):
        L, inputs = self.K.layers, self.K.Input((STEPS,), dtype="int32")
        return inputs, L.Dense(8, activation="tanh")(L.Embedding(TOKENS, 8, mask_zero=True)(inputs))

    def check_weights_of_steps(self, reduction, layouts):
        K, random = self.K, np.random.default_rng(0)
        inputs, hidden = self.masked_steps()
        model = K.Model(inputs, K.layers.Dense(5, activation="softmax")(hidden))
        model.compile(
            K.optimizers.SGD(0.5),
            K.losses.SparseCategoricalCrossentropy(ignore_class=3, reduction=reduction),
            metrics=[self.accuracy(), K.metrics.SparseTopKCategoricalAccuracy(2, name="top2")],
            weighted_metrics=[K.metrics.SparseCategoricalAccuracy(name="fair")],
        )
        x, y = tokens(random), random.integers(0, 5, (SAMPLES, STEPS))
        w = random.random(y.shape, dtype=np.float32)
        self.assert_history(model, {"x": x, "y": y, "w": w}, layouts, x=x, y=y, sample_weight=w)

    def check_class_weights(self, layouts):
        K, random = self.K, np.random.default_rng(1)
        inputs = K.Input((4,))
        hidden = K.layers.Dense(6, activation="tanh")(inputs)
        model = K.Model(inputs, K.layers.Dense(1, activation="sigmoid")(hidden))
        model.compile(
            K.optimizers.SGD(0.5),
            "binary_crossentropy",
            metrics=[K.metrics.AUC(name="auc"), "mae"],
            weighted_metrics=[K.metrics.AUC(name="weighed")],
        )
        x = random.standard_normal((SAMPLES, 4), dtype=np.float32)
        y = (x[:, :1] + random.standard_normal((SAMPLES, 1)) > 0.5).astype(np.float32)
        options = ("--class-weights", "1=4")
        self.assert_history(
            model, {"x": x, "y": y}, layouts, options, x=x, y=y, class_weight={0: 1, 1: 4}
        )

    def check_several_outputs(self, layouts):
        """A masked mean beside another loss, and an output that has none."""
        K, random = self.K, np.random.default_rng(2)
        inputs, hidden = self.masked_steps()
        pooled = K.layers.GlobalAveragePooling1D()(hidden)
        outputs = {
            "a": K.layers.Dense(5, activation="softmax", name="a")(hidden),
            "b": K.layers.Dense(2, name="b")(pooled),
            "c": K.layers.Dense(3, name="c")(pooled),
        }
        model = K.Model(inputs, outputs)
        model.compile(
            K.optimizers.SGD(0.3),
            {"a": "sparse_categorical_crossentropy", "b": "mse"},
            loss_weights={"a": 1.0, "b": 0.4},
            metrics={"a": [self.accuracy()], "b": ["mae"]},
        )
        x = tokens(random)
        y = {"a": random.integers(0, 5, x.shape), "b": random.random((SAMPLES, 2), np.float32)}
        w = {"a": random.random(x.shape, np.float32), "b": random.random(SAMPLES, np.float32)}
        arrays = {"x": x, "y_0": y["a"], "y_1": y["b"], "w_0": w["a"], "w_1": w["b"]}
        y["c"], w["c"] = np.zeros((SAMPLES, 3)), np.ones(SAMPLES)  # which only Keras needs
        self.assert_history(model, arrays, layouts, x=x, y=y, sample_weight=w)


class Keras3(Losses):
    K, ending = keras, "keras"

    def test_weights_of_masked_and_ignored_steps(self):
        self.check_weights_of_steps("sum_over_batch_size", [DIVIDED])

    def test_a_mean_by_the_weights(self):
        self.check_weights_of_steps("mean_with_sample_weight", [DIVIDED])

    def test_class_weights(self):
        self.check_class_weights([DIVIDED])

    def test_several_outputs(self):
        self.check_several_outputs([ONE, WHOLE])


@needs_keras_2
class Keras2(Losses):
    K, ending = tf_keras, "h5"

    def test_weights_of_masked_and_ignored_steps(self):
        self.check_weights_of_steps("auto", [ONE])

    def test_class_weights(self):
        self.check_class_weights([ONE])

    def test_several_outputs(self):
        self.check_several_outputs([ONE])
