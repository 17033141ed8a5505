"""What hpf.fit does before it needs Keras. tests/against_keras has the rest."""

import math
import os
import pickle
import sys
import tempfile
import unittest
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))

import hpf  # noqa: E402
from hpf import _history, _samples, _settings  # noqa: E402

X, Y = np.arange(20.0).reshape(10, 2), np.arange(10)
MODEL = type("Model", (), {"inputs": ["x"], "outputs": ["y"], "load_weights": None})()


class Arguments(unittest.TestCase):
    def test_mistakes_are_found_before_any_command_runs(self):
        for words, arguments, more in (
            ("one number of samples", (MODEL, X, Y[1:]), {}),
            ("stands for y", (MODEL, iter(X), Y), {}),
            ("x is missing", (MODEL,), {}),
            ("no data set at", (MODEL, "absent.npz"), {}),
            ("whole number", (MODEL, X, Y), {"epochs": 2.5}),
            ("batch_size", (MODEL, X, Y), {"batch_size": 0}),
            ("steps", (MODEL, X, Y), {"steps_per_epoch": 2.5}),
            ("validation_freq", (MODEL, X, Y), {"validation_freq": 0}),
            ("as checkpoint", (MODEL, X, Y), {"resume": True}),
            ("not a folder", (MODEL, X, Y), {"workdir": ROOT / "absent"}),
            ("real numbers", (MODEL, X * 1j, Y), {}),
            ("a pair", (MODEL, X, Y), {"validation_data": X}),
            ("empty", (MODEL, X, Y), {"validation_split": 1.0}),
            ("needs arrays", (MODEL, iter(X)), {"validation_split": 0.5}),
            ("Keras model", (None, X, Y), {}),
            ("list of words", (MODEL, X, Y), {"run_options": "--flip"}),
        ):
            with self.subTest(words), self.assertRaisesRegex(hpf.InputError, words):
                hpf.fit(*arguments, **more)

    def test_its_surroundings_are_checked(self):
        for words, name in (("cannot find hpf-run", "HPF_BIN"), ("without mpirun", "PMIX_RANK")):
            with mock.patch.dict(os.environ, {name: "0"}), self.assertRaisesRegex(hpf.Error, words):
                hpf.fit(MODEL, X, Y)

    def test_the_version_is_the_commands(self):
        self.assertIn(f'HPF_VERSION "{hpf.__version__}"', (ROOT / "base/process.h").read_text())

    def test_a_checkpoint_of_the_first_release_tells_its_seed(self):
        self.assertEqual(
            {_settings.seed_of(path) for path in ROOT.glob("tests/fixtures/**/*.ckpt")}, {0}
        )
        self.assertIsNone(_settings.seed_of(ROOT / "README.md"))


class Arrays(unittest.TestCase):
    def test_a_list_is_samples_unless_it_has_an_array_for_each_port(self):
        self.assertEqual(_samples.to_arrays([[1, 2, 3]], "x", 1).shape, (1, 3))
        self.assertEqual(_samples.to_arrays(list(X), "x", 1).shape, X.shape)
        self.assertEqual(_samples.to_arrays([X], "x", 1)[0].shape, X.shape)
        self.assertEqual(
            [list(each) for each in _samples.to_arrays([[1], [2]], "x", 2)], [[1], [2]]
        )

    def test_the_last_samples_are_held_out(self):
        train, held = _samples.Samples(Y, {"a": Y}).split(0.25)
        self.assertEqual((list(train.x), list(held.y["a"])), (list(range(7)), [7, 8, 9]))

    def test_classes_weigh_labels_and_rows_alike(self):
        for y in (np.array([2, 0, 1]), np.array([[2], [0], [1]]), np.eye(3)[[2, 0, 1]]):
            weighed = _samples.Samples(X[:3], y, np.full(3, 2)).with_class_weights({0: 3, 2: 0.5})
            self.assertEqual(list(weighed.sample_weight), [1, 6, 2])

    def test_a_data_set_is_written_in_parts(self):
        described = SimpleNamespace(arrays=lambda x, y, weights: (x, [None, y], [None, None]))
        samples = _samples.Samples([X, X[:, ::-1]], Y)
        with tempfile.TemporaryDirectory() as name, mock.patch.object(_samples, "PART_BYTES", 130):
            _samples.write(Path(name, "set"), described, samples.parts(), samples.size)
            found = {path.stem: np.load(path).tolist() for path in Path(name, "set").iterdir()}
        arrays = {"x_train_0": X, "x_train_1": X[:, ::-1], "y_train_1": Y}
        self.assertEqual(found, {name: array.tolist() for name, array in arrays.items()})


class History(unittest.TestCase):
    def test_it_has_keras_keys_a_checkpoints_epochs_and_any_accuracy(self):
        empty = {**dict.fromkeys(_history.COLUMNS), "accuracy": 0.5}
        rows = [{**empty, "loss": 3.0}, {**empty, "loss": 2.0, "values": []}]
        history = _history.combine(rows, [], {"loss": [2.0], "auc": [0.7]})
        history.model = lambda: "cannot be pickled"
        logged = pickle.loads(pickle.dumps(history)).history
        self.assertEqual((list(logged), logged["loss"]), (["loss", "auc"], [3.0, 2.0]))
        self.assertEqual((math.isnan(logged["auc"][0]), logged["accuracy"]), (True, [0.5, 0.5]))
        self.assertRaises(KeyError, lambda: logged["val_loss"])


if __name__ == "__main__":
    unittest.main()
