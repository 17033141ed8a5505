"""Runs a script with Keras's fit and with hpf.fit, and compares what they leave."""

import tempfile
from pathlib import Path

import numpy as np
from live_support import ONE_CORE, Case, hpf, keras, noise, tf_keras

LIBRARIES = [library for library in (keras, tf_keras) if library]
X, Y = noise(43, 4), noise(43, 2)
CLASSES = np.arange(43) % 3


def classifier(K, **compiled):
    model = K.Sequential([K.Input((4,)), K.layers.Dense(5, "tanh"), K.layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", **compiled)
    return model


class Twins(Case):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        (cls.folder / "work").mkdir()
        cls.own = {
            "database": cls.folder / "runs.db",
            "workdir": cls.folder / "work",
            "tune_options": ONE_CORE,
        }

    def tearDown(self):
        self.assertEqual(list((self.folder / "work").iterdir()), [])

    def fit(self, model, *data, **options):
        return hpf.fit(model, *data, **{"verbose": 0, "shuffle": False, **self.own, **options})

    def assert_close(self, got, expected):
        if isinstance(expected, dict):
            self.assertEqual(sorted(got), sorted(expected))
            got, expected = [got[key] for key in expected], list(expected.values())
        if isinstance(expected, (list, tuple)):
            self.assertEqual(len(got), len(expected))
            for ours, theirs in zip(got, expected):
                self.assert_close(ours, theirs)
        else:
            np.testing.assert_allclose(got, expected, rtol=2e-4, atol=2e-5)

    def assert_as_keras(self, script, libraries=LIBRARIES, **own):
        """`script(K, fit)` returns any figures of its own, or None."""
        for K in libraries:
            with self.subTest(K.__name__):
                expected = self.outcome(K, script, lambda model, *a, **b: model.fit(*a, **b))
                got = self.outcome(K, script, lambda *a, **b: self.fit(*a, **b, **own))
                self.assert_close(got, expected)

    @staticmethod
    def outcome(K, script, fit):
        left = []

        def noting(model, *data, **options):
            history = fit(model, *data, **{"verbose": 0, "shuffle": False, **options})
            steps = int(model.optimizer.iterations.numpy())
            left.append([history.history, history.epoch, model.get_weights(), steps])
            return history

        K.utils.set_random_seed(1)
        return [script(K, noting) or [], left]
