"""Running hpf from the experiments."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

BIN = Path(os.environ.get("HPF_BIN", Path(__file__).resolve().parent.parent / "build/bin"))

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


def benchmark(database: Path, plan: Record, *options: object) -> Record:
    plan_options = ["--plan", plan["plan_id"], "--no-baselines", "--json"]
    return run_json([BIN / "hpf-run", database, *plan_options, *options])


def query(database: Path, sql: str, *parameters: object) -> list[Any]:
    with closing(sqlite3.connect(database)) as db:
        return db.execute(sql, parameters).fetchall()


def layout(plan: Record) -> str:
    shape = "x".join(str(plan[key]) for key in ("partitions", "replicas", "threads"))
    recompute = "" if plan["recompute"] == "none" else ", recomputed"
    splits = f", {plan['splits']} splits" if plan.get("splits", 1) > 1 else ""
    return f"{shape}{splits}, {plan['schedule']} of {plan['micro_batches']}{recompute}"


def print_row(row: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown."""
    for row in (heading, ["---"] * len(heading), *rows):
        print_row(row)
    print()
