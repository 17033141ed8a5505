"""Each of scripts/ runs with model.fit and with hpf.fit, and nothing else changed."""

import contextlib
import importlib
import tempfile

from live_support import ONE_CORE, Case, hpf, keras, needs_keras_2, np, tf, tf_keras

from scripts import SCRIPTS

for family in ("vision", "text", "series", "tabular") if tf else ():
    importlib.import_module(f"scripts.{family}")


def by_keras(model, *words, **options):
    return model.fit(*words, **options)


def by_hpf(model, *words, **options):
    return hpf.fit(model, *words, **options, tune_options=ONE_CORE)


def outcome(script, fit):
    """The weights before the first fit, the model, and the history."""
    library = tf_keras if script.keras_2 else keras
    library.utils.set_random_seed(1)
    seen = {}

    def noting(model, *words, **options):
        seen.setdefault("before", model.get_weights())
        seen["model"] = model
        return fit(model, *words, **options, verbose=0, shuffle=False)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        history = script(library, noting, np.random.default_rng(1)).history
    return seen["before"], seen["model"], history


class Scripts(Case):
    def compare(self, script):
        before, right, expected = outcome(script, by_keras)
        _, model, history = outcome(script, by_hpf)
        self.assertEqual(set(history), set(expected))
        if script.random:
            self.assertLess(history["loss"][-1], history["loss"][0])
            np.testing.assert_allclose(history["loss"], expected["loss"], rtol=0.1)
            return
        for first, last, weight in zip(before, right.get_weights(), model.weights):
            slack = 5e-3 * np.linalg.norm(last - first) + 1e-6 * last.size**0.5
            self.assertLess(np.linalg.norm(weight.numpy() - last), slack, weight.name)
        for key, values in expected.items():
            np.testing.assert_allclose(history[key], values, rtol=2e-3, atol=1e-5, err_msg=key)


def add_test(script):
    def test(self):
        self.compare(script)

    setattr(Scripts, f"test_{script.__name__}", needs_keras_2(test) if script.keras_2 else test)


for each in SCRIPTS:
    add_test(each)
