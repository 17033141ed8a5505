#!/usr/bin/env python3
"""Measure the planner's choice on two cores or hosts against the layouts that people pick by hand.

Those are two replicas, one core, and GPipe with half of the layers in each partition. Each gets the
pipeline depth and the kernels that suit it best.
"""

import argparse
import statistics
import subprocess
from pathlib import Path

import models
from commands import BIN, benchmark, layout, print_table, tune


def middle_layer(model: Path) -> str:
    summary = subprocess.check_output([BIN / "hpf-tune", model, "--summary"], text=True)
    layers = summary.splitlines()[1:-1]
    return layers[len(layers) // 2].split()[0]


def compare(model: Path, database: Path, args: argparse.Namespace) -> list[str]:
    rivals = [
        ["--replicas", 2],
        ["--partitions", 1, "--replicas", 1, "--threads", 1],
        ["--partitions", 2, "--schedule", "gpipe", "--cuts", middle_layer(model)],
    ]
    plans = [
        tune(model, database, "--batch", args.batch, "--norm-group", 16, "--cores", 2, *pins)
        for pins in [[], *rivals]
    ]
    rounds = [
        [benchmark(database, plan, "--steps", args.steps)["step_s"] for plan in plans]
        for _ in range(args.rounds)
    ]
    gains = [
        statistics.median(times[i] / times[0] for times in rounds) for i in range(1, len(plans))
    ]
    step_s = statistics.median(times[0] for times in rounds)
    name = f"{model.name.split('.')[0]}, {args.batch}"
    return [name, layout(plans[0]), f"{step_s:.2f}", *(f"{gain:.2f}" for gain in gains)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="names from models.py, or files")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()
    rows = [compare(model, database, args) for model, database in models.each(args.models)]
    gains = ["over two replicas", "over one core", "over equal layers"]
    print_table(["model, batch", "chosen", "step (s)", *gains], rows)


if __name__ == "__main__":
    main()
