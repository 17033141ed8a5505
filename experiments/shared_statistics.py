#!/usr/bin/env python3
"""Measure what two replicas pay for summing batch norm's statistics over the whole batch.

The other plan has the same layout and half the batch as its norm group, so it sums nothing.
"""

import argparse
import statistics
from pathlib import Path

import models
from commands import benchmark, print_table, tune

LAYOUT = ("--partitions", 1, "--replicas", 2, "--threads", 1, "--micro-batches", 1)


def compare(model: Path, database: Path, args: argparse.Namespace) -> list[str]:
    whole, halves = (
        tune(model, database, "--batch", args.batch, *LAYOUT, *group)
        for group in [(), ("--norm-group", args.batch // 2)]
    )
    ratios = []
    for turn in range(args.rounds):
        step_s = {
            plan["plan_id"]: benchmark(database, plan, "--steps", args.steps)["step_s"]
            for plan in ([whole, halves] if turn % 2 else [halves, whole])
        }
        ratios.append(step_s[whole["plan_id"]] / step_s[halves["plan_id"]])
    predicted = whole["predicted_step_s"] / halves["predicted_step_s"]
    figures = [statistics.median(ratios), min(ratios), max(ratios), predicted]
    return [f"{model.name.split('.')[0]}, {args.batch}", *(f"{ratio:.3f}" for ratio in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="names from models.py, or files")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()
    rows = [compare(model, database, args) for model, database in models.each(args.models)]
    print_table(["model, batch", "ratio of steps", "least", "most", "predicted"], rows)


if __name__ == "__main__":
    main()
