"""Running hpf from the experiments."""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("HPF_BIN", ROOT / "build/bin"))

Record = dict[str, Any]


def run_json(words: Sequence[object], env: Mapping[str, str] | None = None) -> Record:
    """The JSON object on the last line that a command prints."""
    command = [str(word) for word in words]
    done = subprocess.run(
        command, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stderr[-2000:]}")
    record: Record = json.loads(done.stdout.splitlines()[-1])
    return record


def tune(model: Path, database: Path, *options: object) -> Record:
    return run_json([BIN / "hpf-tune", model, "-o", database, "--json", *options])


def benchmark(database: Path, plan_id: int, steps: int) -> Record:
    options = ["--plan", plan_id, "--steps", steps, "--no-baselines", "--json"]
    return run_json([BIN / "hpf-run", database, *options])


def take_turns(database: Path, plan_ids: list[int], rounds: int, steps: int) -> list[list[Record]]:
    """For each plan, its run in each round."""
    runs = [benchmark(database, plan, steps) for plan in plan_ids * rounds]
    return [runs[i :: len(plan_ids)] for i in range(len(plan_ids))]


def median(runs: Sequence[Record], key: str) -> float:
    return float(statistics.median(run[key] for run in runs))


def speedup(runs: Sequence[Record], others: Sequence[Record]) -> float:
    """The machine drifts, so this is the median of the ratios within each round."""
    pairs = zip(runs, others, strict=True)
    return float(statistics.median(a["images_per_s"] / b["images_per_s"] for a, b in pairs))


def query(database: Path, sql: str, *parameters: object) -> list[Any]:
    with closing(sqlite3.connect(database)) as db:
        return db.execute(sql, parameters).fetchall()


def layout(plan: Record) -> str:
    keys = ("partitions", "replicas", "splits", "threads")
    counts = " × ".join(f"{plan[key]} {key}" for key in keys if plan[key] > 1)
    words = [counts or "one core"]
    words += [f"{plan['schedule']} of {plan['micro_batches']}"] * (plan["partitions"] > 1)
    words += ["recomputed"] * (plan["recompute"] != "none")
    return ", ".join(words)


def figure(value: float) -> str:
    """With three digits, or all that stand before the point."""
    return f"{value:#.3g}" if value < 99.95 else f"{value:,.0f}"


def error_text(predicted: float, measured: float, decimals: int = 0) -> str:
    return f"{predicted / measured - 1:+.{decimals}%}".replace("-", "−")


def print_table(heading: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (heading, *rows)]
    print("", lines[0], "|---" * len(heading) + "|", *lines[1:], "", sep="\n", flush=True)
