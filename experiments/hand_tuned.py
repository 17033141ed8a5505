#!/usr/bin/env python3
"""Measure the planner's choice on two cores or hosts against the layouts that people pick by hand.

Those are two replicas, one core, and GPipe with half of the layers in each partition. Each gets the
pipeline depth and the kernels that suit it best.
"""

import argparse
import subprocess
from pathlib import Path

import models
from commands import BIN, Record, layout, print_table, speedup, take_turns, tune


def middle_layer(model: Path) -> str:
    summary = subprocess.check_output([BIN / "hpf-tune", model, "--summary"], text=True)
    layers = summary.splitlines()[1:-1]
    return layers[len(layers) // 2].split()[0]


def essence(plan: Record) -> str:
    return f"{layout(plan)} {plan['micro_batches']} {plan['cuts']}"


def compare(model: Path, database: Path, args: argparse.Namespace) -> list[str]:
    rivals = [
        ["--replicas", 2],
        ["--partitions", 1, "--replicas", 1, "--threads", 1],
        ["--partitions", 2, "--schedule", "gpipe", "--cuts", middle_layer(model)],
    ]
    batch = args.batch or models.batch_of(model)
    plans = [
        tune(model, database, "--batch", batch, "--norm-group", 16, "--cores", 2, *pins)
        for pins in [[], *rivals]
    ]
    distinct = {essence(plan): plan["plan_id"] for plan in reversed(plans)}
    turns = take_turns(database, list(distinct.values()), args.rounds, args.steps)
    runs = dict(zip(distinct, turns, strict=True))
    chosen, *others = (runs[essence(plan)] for plan in plans)
    gains = ["the same" if other is chosen else f"{speedup(chosen, other):.2f}" for other in others]
    return [f"{model.stem}, {batch}", layout(plans[0]), *gains]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="names from models.py, or files")
    parser.add_argument("--batch", type=int, help="in place of each model's own")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()
    rows = [compare(model, database, args) for model, database in models.each(args.models)]
    gains = ["over two replicas", "over one core", "over equal layers"]
    print_table(["model, batch", "chosen", *gains], rows)


if __name__ == "__main__":
    main()
