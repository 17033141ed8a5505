#!/usr/bin/env python3
"""Measure what reading data adds to a step.

The data is random bytes in .npy files, too large for a rank to hold. Steps on it take turns with
steps on synthetic data, which lies in memory.
"""

import argparse
import math
import random
import statistics
import tempfile
from pathlib import Path

from commands import BIN, Record, benchmark, print_table, run_json, tune


def write_array(path: Path, shape: tuple[int, ...], elements: bytes) -> None:
    header = repr({"descr": "|u1", "fortran_order": False, "shape": shape}).encode() + b"\n"
    path.write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + elements)


def write_data(folder: Path, samples: int, shape: tuple[int, ...]) -> None:
    dice = random.Random(0)
    images = dice.randbytes(samples * math.prod(shape))
    write_array(folder / "x_train.npy", (samples, *shape), images)
    write_array(folder / "y_train.npy", (samples,), bytes(dice.choices([0, 1], k=samples)))


def train(database: Path, folder: Path, steps: int) -> Record:
    options = ["--steps", steps, "--flip", "--shift", 4, "--save", folder / "out.weights.h5"]
    return run_json([BIN / "hpf-run", database, "--data", folder, "--scale", "--json", *options])


def compare_steps(database: Path, plan: Record, folder: Path, rounds: int, steps: int) -> None:
    pairs = [
        (benchmark(database, plan, "--steps", steps), train(database, folder, steps + 1))
        for _ in range(rounds)
    ]
    times = [(synthetic["step_s"], read["step_s"]) for synthetic, read in pairs]
    rows = [[f"{a:.4f}", f"{b:.4f}", f"{b / a:.3f}"] for a, b in times]
    rows.append(["median", "", f"{statistics.median(b / a for a, b in times):.3f}"])
    print_table(["synthetic step, s", "step on data, s", "ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a classifier of images")
    parser.add_argument("--shape", default="32,32,3", help="of the model's input")
    parser.add_argument("--samples", type=int, default=50000)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=6, help="in a run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder, args.samples, tuple(map(int, args.shape.split(","))))
        database = folder / "plan.db"
        layout = ["--partitions", 1, "--replicas", args.replicas, "--threads", 1]
        plan = tune(args.model, database, "--batch", args.batch, "--norm-group", 16, *layout)
        compare_steps(database, plan, folder, args.rounds, args.steps)


if __name__ == "__main__":
    main()
