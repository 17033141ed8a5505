"""Starting hpf-run in the background, watching it, and finding every process that it leaves."""

import contextlib
import ctypes
import json
import os
import random
import signal
import sqlite3
import struct
import subprocess
import time
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("HPF_BIN", ROOT / "build/bin")).resolve()
MODEL = ROOT / "tests/fixtures/dropout.json"
PATIENCE_S = 120
LAYOUTS = {
    "pipeline": "--partitions 2 --replicas 1 --micro-batches 2 --schedule 1f1b",
    "replicas": "--partitions 1 --replicas 2 --micro-batches 1",
    "eight": "--partitions 1 --replicas 8 --micro-batches 1",
}


class Broken(Exception):
    """hpf did not keep a promise."""


def expect(holds: object, promise: str) -> None:
    if not holds:
        raise Broken(promise)


def wait_until(done: Callable[[], object], what: str, pause_s: float = 0.01) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not done():
        expect(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(pause_s)


def adopt_orphans() -> None:
    """Whatever outlives its parent then becomes this process's child, and cannot hide."""
    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)


def read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def descendants(root: int) -> list[int]:
    """Those that still run, parents first."""
    children: dict[int, list[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        fields = read_proc(int(entry), "stat").rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            children.setdefault(int(fields[1]), []).append(int(entry))
    found = [root]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def kill_descendants() -> None:
    for pid in descendants(os.getpid()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def has_children() -> bool:
    """Reaps those that have ended. Unlike a scan of /proc, this cannot miss one being adopted."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def expect_nothing_running() -> None:
    wait_until(lambda: not has_children(), "every process to end", 0.05)


class Job:
    """A command in the background. Its output goes to `logs`, which is on a disk with room."""

    def __init__(self, words: Sequence[object], folder: Path, logs: Path) -> None:
        self.out, self.err = logs.with_suffix(".out"), logs.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, words)), cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )

    def log(self) -> str:
        return self.err.read_text(errors="replace")

    def await_log(self, words: str) -> None:
        wait_until(lambda: words in self.log() or self.process.poll() is not None, repr(words))
        expect(words in self.log(), f"it never said {words!r}:\n{self.log()[-2000:]}")

    def finish(self, *statuses: int) -> None:
        status = self.process.wait(PATIENCE_S)
        expect(status in statuses, f"status {status}, not {statuses}:\n{self.log()[-2000:]}")

    def result(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(self.out.read_text().splitlines()[-1])
        return record

    def rank(self, number: int) -> int | None:
        """The id of its process. A daemon on a second host may have left the job's own tree."""
        for pid in descendants(os.getpid()):
            if f"\0OMPI_COMM_WORLD_RANK={number}\0" in "\0" + read_proc(pid, "environ"):
                return pid
        return None

    def mpirun(self) -> int | None:
        return next(iter(descendants(self.process.pid)), None)

    def checkpointed(self) -> int:
        """The last step that it announced a checkpoint for."""
        lines = [line for line in self.log().splitlines() if line.startswith("Checkpoint: ")]
        steps = [line.removesuffix(".ckpt")[-10:] for line in lines if line.endswith(".ckpt")]
        return int(steps[-1]) if steps else 0


def query(database: Path, sql: str) -> list[Any]:
    with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def write_data(path: Path, samples: int = 2048) -> None:
    """Noise for the model, written without NumPy."""
    draws = random.Random(0)
    arrays = {
        "x_train": ((samples, 8, 8, 3), draws.randbytes(samples * 8 * 8 * 3)),
        "y_train": ((samples,), bytes(draws.randrange(4) for _ in range(samples))),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, (shape, values) in arrays.items():
            header = repr({"descr": "|u1", "fortran_order": False, "shape": shape}).ljust(117)
            start = b"\x93NUMPY\1\0" + struct.pack("<H", len(header) + 1) + f"{header}\n".encode()
            archive.writestr(f"{name}.npy", start + values)


def tune_words(layout: str) -> list[object]:
    recipe = "--batch 8 --norm-group 4 --optimizer adam --threads 1 --oversubscribe --json"
    return [BIN / "hpf-tune", MODEL, *recipe.split(), *LAYOUTS[layout].split()]
