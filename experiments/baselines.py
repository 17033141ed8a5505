#!/usr/bin/env python3
"""Measure the plan that hpf chooses with no option but the batch, in turns with its baselines."""

import argparse
from pathlib import Path

import models
from commands import figure, layout, median, print_table, query, speedup, take_turns, tune

BASELINES = "SELECT plan_id FROM baselines ORDER BY baseline <> 'one core'"


def compare(model: Path, database: Path, args: argparse.Namespace) -> None:
    batch = args.batch or models.batch_of(model)
    chosen = tune(model, database, "--batch", batch)["plan_id"]
    plans = dict.fromkeys([*(plan for (plan,) in query(database, BASELINES)), chosen])
    turns = take_turns(database, list(plans), args.rounds, args.steps)
    rows = [
        [
            layout(runs[0]) + " (chosen)" * (runs[0]["plan_id"] == chosen),
            *(f"{figure(median(runs, key))} s" for key in ("step_s", "predicted_step_s")),
            f"{speedup(runs, turns[0]):.2f}",
            f"{median(runs, 'peak_bytes') / 2**20:,.0f} MiB",
        ]
        for runs in turns
    ]
    heading = ["measured step", "predicted", "over one core", "memory of a rank"]
    print_table([f"{model.stem}, {batch}", *heading], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="names from models.py, or files")
    parser.add_argument("--batch", type=int, help="in place of each model's own")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()
    for model, database in models.each(args.models):
        compare(model, database, args)


if __name__ == "__main__":
    main()
