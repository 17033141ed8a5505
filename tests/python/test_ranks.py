"""The orders that Python gives a running hpf-run, and its answers."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
sys.path.insert(0, str(ROOT / "python"))

import hpf  # noqa: E402
from hpf import _commands, _ranks  # noqa: E402

DATA = dict(np.load(FIXTURES / "mlp.npz"))
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())["mlp"]
SAMPLES, BATCH, TEST = len(DATA["x_train"]), 8, 1
EPOCH = [min(BATCH, SAMPLES - first) for first in range(0, SAMPLES, BATCH)]
LAYOUTS = {
    "one": ["--cores=1"],
    "four": ["--replicas=2", "--partitions=2", "--micro-batches=2", "--threads=1"],
}
CALLER = """
import sys, time
from pathlib import Path
from hpf import _ranks, _sweeper
folder, first = Path(sys.argv[1]), {"stopped_values": "stopped.hpf"}
sweeper = _sweeper.Sweeper(folder)
ranks = _ranks.Ranks(sys.argv[2:], folder, False, first, [sweeper.pipe])
ranks.answer()
ranks.ask("run", mode="train", sizes=[8])
print(flush=True)
time.sleep(600)
"""


def processes_in(folder):
    """Those whose command or environment names it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.fsencode(folder) in (process / "environ").read_bytes():
                found.append(process)
    return found


class Orders(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.database, cls.plans = str(cls.folder / "a.db"), {}
        for name, pins in LAYOUTS.items():
            words = [str(FIXTURES / "mlp.json"), "-o", cls.database, "--batch=8", "--oversubscribe"]
            cls.plans[name] = _commands.ask("hpf-tune", [*words, *pins])["plan_id"]

    def words(self, layout):
        weights, data = FIXTURES / "mlp.initial.weights.h5", FIXTURES / "mlp.npz"
        chosen = _commands.options(plan=self.plans[layout], weights=weights, data=data)
        return [self.database, *chosen, "--no-shuffle", "--no-scale"]

    def start(self, layout, *words):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        first = {"stopped_values": "stopped.hpf"}
        ranks = _ranks.Ranks([*self.words(layout), *words], folder, False, first)
        self.addCleanup(ranks.command.close)
        self.assertEqual(ranks.answer()["samples"][0], SAMPLES)
        return ranks

    def end(self, ranks):
        ranks.ask("end")
        return ranks.command.finish().report

    def predict(self, ranks, sizes):
        answer = ranks.ask("run", mode="predict", split=TEST, sizes=sizes, outputs="out")
        said, count = (ranks.folder / "out").read_bytes(), sum(sizes)
        self.assertEqual(list(np.frombuffer(said, np.int64, count)), list(range(count)))
        return np.frombuffer(said[8 * count :], np.float32).reshape(count, answer["floats"][0])

    def test_it_trains_as_keras_does_and_is_recorded(self):
        ranks, count = self.start("one"), len(DATA["x_test"])
        ranks.order("run", mode="train", sizes=EPOCH[:1])
        ranks.order("run", mode="train", first=BATCH, sizes=EPOCH[1:])
        self.assertEqual([ranks.answer()["iterations"] for _ in range(2)], [1, len(EPOCH)])
        score = ranks.ask("run", mode="evaluate", split=TEST, sizes=[1] * count)
        self.assertAlmostEqual(score["loss"] / count, EXPECTED["test_loss"], delta=1e-5)
        self.assertAlmostEqual(score["correct"] / count, EXPECTED["test_accuracy"], delta=1e-5)
        ranks.ask("epoch", complete=True, loss=0.25)

        ranks.ask("get", path="kept.hpf")
        before = self.predict(ranks, [5])
        ranks.ask("run", mode="train", sizes=[BATCH])
        self.assertFalse(np.allclose(self.predict(ranks, [5]), before))
        self.assertEqual(ranks.ask("set", path="kept.hpf", iterations=77)["iterations"], 77)
        ranks.ask("rate", rate=0.0)
        for _ in range(_ranks.ORDERS_PER_FILE + 1):
            ranks.order("rate", rate=0.0)
        for _ in range(_ranks.ORDERS_PER_FILE + 1):
            ranks.answer()
        np.testing.assert_array_equal(self.predict(ranks, [5]), before)
        self.assertEqual([path.name for path in ranks.folder.glob("orders-*")], ["orders-1"])
        self.assertEqual([epoch["loss"] for epoch in self.end(ranks)["epochs"]], [0.25])
        with contextlib.closing(sqlite3.connect(self.database)) as db:
            last = db.execute("SELECT kind, status, steps FROM runs ORDER BY 1").fetchall()
        self.assertIn(("training", "done", len(EPOCH) + 1), last)

    def test_layouts_agree_over_batches_of_any_size(self):
        found = []
        for layout in LAYOUTS:
            ranks = self.start(layout)
            ranks.ask("run", mode="train", sizes=[8, 3])
            ranks.ask("run", mode="train", sizes=[1, 7], outputs="seen", with_targets=True)
            found.append(
                [np.fromfile(ranks.folder / "seen", np.float32), self.predict(ranks, [2, 5])]
            )
            self.end(ranks)
        np.testing.assert_array_equal(found[0][0][-32:], DATA["y_train"][:8].ravel())
        for one, four in zip(*found):
            np.testing.assert_allclose(four, one, rtol=1e-4, atol=1e-5)

    def test_batches_that_do_not_exist_end_the_run_with_a_checkpoint(self):
        ranks = self.start("one", f"--checkpoint={self.folder}/refused")
        ranks.ask("run", mode="train", sizes=[BATCH])
        with self.assertRaisesRegex(hpf.Error, "does not have"):
            ranks.ask("run", mode="train", first=SAMPLES - 1, sizes=[2])
        self.assertEqual(len(list(self.folder.glob("refused/*.ckpt"))), 1)

    def test_the_callers_death_leaves_a_checkpoint_and_no_process_or_data(self):
        folder = self.folder / "killed"
        (folder / "data").mkdir(parents=True)
        (folder / "data/x_train.npy").touch()
        words = [folder, *self.words("four"), f"--checkpoint={folder}/a.checkpoints"]
        with subprocess.Popen(
            [sys.executable, "-c", CALLER, *words],
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
        ) as caller:
            caller.stdout.readline()
            self.assertGreater(len(processes_in(folder)), 4)
            caller.send_signal(signal.SIGKILL)
        for _ in range(1200):
            if processes_in(folder) or (folder / "data").exists():
                time.sleep(0.05)
        self.assertEqual(processes_in(folder), [])
        self.assertEqual([path.suffix for path in (folder / "a.checkpoints").iterdir()], [".ckpt"])
        self.assertEqual({path.name for path in folder.iterdir()}, {"a.checkpoints", "stopped.hpf"})


if __name__ == "__main__":
    unittest.main()
