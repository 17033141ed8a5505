#!/usr/bin/env python3
"""Measure the planner's error on two cores, or on two hosts of one core each.

    prediction.py measure FOLDER [--models NAME_OR_FILE...]
    prediction.py report FOLDER...

All of a model's plans are predicted, and then run in turns.
"""

import argparse
import json
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import models
from commands import Record, benchmark, layout, median, print_table, tune

PIPELINE = "--partitions 2 --schedule"
PINS = [
    *(f"{PIPELINE} {name}" for name in ("gpipe", "1f1b", "interleaved", "zb-h1", "zb-v")),
    f"{PIPELINE} 1f1b --recompute all",
]
ONE_HOST_PINS = ["--threads 2"]
DEFAULT_MODELS = ["resnet20_fashion", "lstm", "mlp"]
ERRORS = {
    "adjusted": "step time, adjusted for the cores' speed during the run (`adjusted_step_s`)",
    "raw": "step time, as predicted (`predicted_step_s`)",
    "spread": "for comparison, between the runs of one plan",
    "memory": "peak memory",
}
SHARES = {
    "covered": "plans whose step is within its interval",
    "memory_ok": "plans whose memory is within 5% or 16 MiB",
    "disturbed": "runs that count as disturbed",
}
MIB = 1 << 20


def predict(model: Path, database: Path, batch: int) -> list[Record]:
    """A plan for each distinct layout. The first is the planner's own choice."""

    def pinned(pins: str) -> Record:
        return tune(
            model, database, "--batch", batch, "--norm-group", 16, "--cores", 2, *pins.split()
        )

    chosen, replicated = pinned(""), pinned("--replicas 2")
    others = PINS + (ONE_HOST_PINS if replicated["hosts"] == 1 else [])
    plans: dict[str, Record] = {}
    for plan in (chosen, replicated, *map(pinned, others)):
        plans.setdefault(layout(plan), plan)
    return list(plans.values())


def measure(args: argparse.Namespace) -> None:
    args.folder.mkdir(parents=True)
    for name in args.models:
        model = models.write(name, args.folder)
        database = args.folder / f"{model.name}.db"
        plans = predict(model, database, args.batch)
        for _ in range(args.turns):
            for plan in plans:
                steps = max(3, math.ceil(args.seconds / plan["predicted_step_s"]))
                run = benchmark(database, plan["plan_id"], steps)
                run |= {"model": model.name.split(".")[0], "chosen": plan is plans[0]}
                with open(args.folder / "runs.jsonl", "a") as log:
                    print(json.dumps(run), file=log)


def median_ratio(runs: Sequence[Record], key: str, over: str) -> float:
    return statistics.median(float(run[key] / run[over]) for run in runs)


def summarize(runs: Sequence[Record], link: str) -> Record:
    """One plan's turns."""
    times = [run["step_s"] for run in runs]
    peak = max(run["peak_bytes"] for run in runs)
    step_s = median(runs, "step_s")
    return runs[0] | {
        "link": link,
        "step_s": step_s,
        "steady_s": runs[0]["predicted_step_s"] * median_ratio(runs, "step_s", "adjusted_step_s"),
        "raw": median_ratio(runs, "predicted_step_s", "step_s") - 1,
        "adjusted": median_ratio(runs, "adjusted_step_s", "step_s") - 1,
        "spread": (max(times) - min(times)) / step_s,
        "disturbed": statistics.mean(run["disturbed"] for run in runs),
        "covered": runs[0]["predicted_low_s"] <= step_s <= runs[0]["predicted_high_s"],
        "memory": runs[0]["predicted_peak_bytes"] / peak - 1,
        "memory_ok": abs(runs[0]["predicted_peak_bytes"] - peak) <= max(0.05 * peak, 16 * MIB),
    }


def load(folder: Path) -> list[Record]:
    turns: dict[tuple[str, int], list[Record]] = {}
    for line in (folder / "runs.jsonl").read_text().splitlines():
        run = json.loads(line)
        turns.setdefault((run["model"], run["plan_id"]), []).append(run)
    return [summarize(runs, folder.name) for runs in turns.values()]


def quantiles(plans: Sequence[Record], key: str) -> list[str]:
    sizes = [abs(plan[key]) for plan in plans]
    ninetieth = statistics.quantiles(sizes, n=10, method="inclusive")[-1]
    return [f"{value:.1%}" for value in (statistics.median(sizes), ninetieth, max(sizes))]


def choice_row(chosen: Record, plans: Sequence[Record]) -> list[str]:
    rivals = [plan for plan in plans if plan["case"] == chosen["case"]]
    behind = [chosen[key] / min(plan[key] for plan in rivals) - 1 for key in ("step_s", "steady_s")]
    return [chosen["case"], layout(chosen), *(f"{share:.1%}" for share in behind)]


def report(args: argparse.Namespace) -> None:
    plans = [plan for folder in args.folders for plan in load(folder)]
    for plan in plans:
        plan["case"] = plan["model"] + f", {plan['link']}" * (len(args.folders) > 1)
    errors = ("raw", "adjusted", "memory")
    print_table(
        ["model", "plan", "step (s)", *errors],
        [
            [p["case"], layout(p), f"{p['step_s']:.3f}", *(f"{p[key]:+.1%}" for key in errors)]
            for p in plans
        ],
    )
    print_table(
        ["size of the error", "median", "90th percentile", "largest"],
        [[text, *quantiles(plans, key)] for key, text in ERRORS.items()],
    )
    print_table(
        [f"of {len(plans)} plans", "share"],
        [[text, f"{statistics.mean(p[key] for p in plans):.0%}"] for key, text in SHARES.items()],
    )
    print_table(
        ["model", "its choice", "slower than the fastest by", "adjusted for the cores' speed"],
        [choice_row(plan, plans) for plan in plans if plan["chosen"]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    actions = parser.add_subparsers(required=True)
    measuring = actions.add_parser("measure")
    measuring.set_defaults(action=measure)
    measuring.add_argument("folder", type=Path, help="a new one; its name labels the link")
    measuring.add_argument("--models", nargs="+", default=DEFAULT_MODELS)
    measuring.add_argument("--batch", type=int, default=64)
    measuring.add_argument("--turns", type=int, default=3)
    measuring.add_argument("--seconds", type=float, default=0.6, help="of timed steps in a turn")
    reporting = actions.add_parser("report")
    reporting.set_defaults(action=report)
    reporting.add_argument("folders", type=Path, nargs="+")
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
