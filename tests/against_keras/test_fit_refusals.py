"""What hpf cannot follow is refused by name."""

import numpy as np
from live_support import Case, around, check, hpf, keras, needs_keras_2, noise, small, tf_keras


class EitherKeras:
    def refused(self, words, model, *data, **options):
        with self.assertRaisesRegex(hpf.InputError, words):
            check(model, *data, **options)

    def test_code_that_cannot_be_traced(self):
        ops = getattr(self.K, "ops", self.K.backend)

        class Own(self.K.layers.Layer):
            code = None

            def build(self, shape):
                self.total = self.add_weight(name="total", shape=(4,), trainable=False)

            def call(self, x):
                return self.code(self, x) if self.code else x

        for words, code in (
            ("branches on a tensor's value", lambda _, x: x if ops.sum(x) > 0 else -x),
            ("NumPy cannot take it", lambda _, x: np.asarray(x)),
            ("values into Python", lambda _, x: x.numpy()),
            ("changes a variable", lambda self, x: [self.total.assign(ops.ones((4,))), x][1]),
            ("slices along the batch's axis", lambda _, x: x[::-1]),
            ("pairs each sample with the others", lambda _, x: x[:, None] - x[None]),
            ("does not keep the samples apart", lambda _, x: ops.reshape(x, (4, 4))),
            ("by a mask", lambda _, x: x[x > 0]),
        ):
            line, own = code.__code__.co_firstlineno, Own(name="own")
            model = around(self.K, (4,), self.K.Sequential([self.K.Input((4,)), own], name="inner"))
            own.code = code
            with self.subTest(words):
                self.refused(rf"'inner/own' \(Own\) at .*refusals.py:{line}: .*{words}", model)

    def test_the_batch_names_the_layer_that_differs(self):
        attention = self.K.layers.MultiHeadAttention(2, 2, name="attend")
        model = around(self.K, (3, 4), self.K.layers.Dense(4), lambda x: attention(x, x))
        check(model)
        attention._value_dense.activation = self.K.activations.tanh
        self.refused("output 'head' differs by .*, and layer 'attend' is the first", model)

    def test_float64_unless_float32_is_asked_for(self):
        model = small(self.K, dtype="float64")
        self.refused("'hidden' has the dtype float64", model)
        check(model, tune_options=["--precision", "float32"])

    def test_an_input_or_a_metric_of_float64_is_no_such_layer(self):
        model = around(self.K, (4,), dtype="float64")
        model.compile("sgd", "mse", metrics=[self.K.metrics.MeanAbsoluteError(dtype="float64")])
        model.test_on_batch(noise(2, 4), noise(2, 2))
        check(model)

    def test_classes_that_hpf_cannot_follow(self):
        K = self.K

        class Cell(K.layers.GRUCell):
            def call(self, x, states):
                return super().call(2 * x, states)

        class NonNeg(K.constraints.NonNeg):
            def __call__(self, weight):
                return weight

        self.refused("'rnn' .* cell", around(K, (2, 2), K.layers.RNN(Cell(2), name="rnn")))
        self.refused("constraint of .*bias.* own at .*py:", small(K, bias_constraint=NonNeg()))

    def test_methods_that_were_replaced(self):
        for name, owner in (
            ("train_step", lambda model: model),
            ("compute_loss", lambda model: model),
            ("update_step", lambda model: model.optimizer),
        ):
            model = small(self.K)
            setattr(owner(model), name, lambda *arguments: None)
            with self.subTest(name):
                self.refused(f"has a {name} of your own at .*refusals.py:", model)

    def test_a_stand_in_excuses_only_what_it_replaces(self):
        class Model(self.K.Model):
            def train_step(self, data):
                return {}

        plain = small(self.K)
        model = Model(plain.input, plain.output)
        model.compile("sgd", "mse")
        self.refused("a train_step", model, tune_options=["--replace", "Model=Functional"])

    def test_what_the_command_refuses_keeps_its_words(self):
        model = small(self.K, self.K.optimizers.SGD(use_ema=True))
        self.refused("hpf-tune: .*'use_ema' is not supported", model)

    def test_a_batch_norm_that_is_called_both_ways(self):
        norm = self.K.layers.BatchNormalization(name="norm")

        class Both(self.K.layers.Layer):
            def __init__(self):
                super().__init__()
                self.norm = norm

            def call(self, x, training=None):
                return self.norm(self.norm(x, training=training), training=False)

        self.refused("norm.*with and without training=False", around(self.K, (4,), Both()))


class Keras3(EitherKeras, Case):
    K = keras

    def test_a_variable_that_takes_its_gradient(self):
        model = small(keras)
        model.get_layer("hidden").kernel.overwrite_with_gradient = True
        self.refused("'hidden/kernel' has overwrite_with_gradient", model)

    def test_a_function_that_hpf_lacks(self):
        model = around(keras, (4,), keras.layers.Lambda(lambda x: keras.ops.sort(x), name="order"))
        self.refused("'order' .* no op for `sort`", model)

    def test_the_batch_finds_another_loss(self):
        model = small(keras, loss=keras.losses.Huber())
        model.loss.call = lambda truth, guess: truth - guess
        self.refused("the loss.* is .* on one batch in Keras", model, noise(8, 4), noise(8, 2))

    def test_quantization(self):
        model = small(keras)
        model.get_layer("hidden").quantize("int8")
        self.refused("'hidden'", model)


@needs_keras_2
class Keras2(EitherKeras, Case):
    K = tf_keras

    def test_a_legacy_optimizers_own_code(self):
        optimizer = tf_keras.optimizers.legacy.SGD(gradient_transformers=[lambda pairs: pairs])
        self.refused("gradients through your own code", small(tf_keras, optimizer))
        optimizer = tf_keras.optimizers.legacy.SGD(lambda: 0.1)
        self.refused("learning rate is a function", small(tf_keras, optimizer))
