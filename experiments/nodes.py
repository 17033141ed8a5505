#!/usr/bin/env python3
"""Check the node model: against a cluster's measured scaling, and against this host's own times."""

import argparse
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import models
from commands import Record, error_text, figure, print_table, tune

# A KNL node of Cori, from NERSC's documentation. Its MCDRAM serves as a cache for all the memory
# that this model needs. The network is an assumed typical Aries.
CORI = {
    "name": "cori-knl",
    "cores_per_socket": 68,
    "core_gflops": 89.6,
    "l2": "512K",
    "memory": "96G",
    "socket_bandwidth_gb_per_s": 460,
    "links": {"network": {"latency_us": 2, "bandwidth_gb_per_s": 8}},
}
# CosmoFlow's measured step by nodes, from the source that docs/validation.md names.
CORI_STEP_MS = {
    1: 271, 2: 290, 4: 293, 8: 295, 16: 298, 32: 300,
    64: 303, 128: 307, 256: 321, 512: 331, 1024: 348,
}  # fmt: skip
CALIBRATED_NODES = 16


def against_cosmoflow(_: argparse.Namespace, folder: Path) -> None:
    model = models.write("cosmoflow", folder)
    machine, series = folder / "cori.json", folder / "series.csv"
    machine.write_text(json.dumps(CORI))
    small = [f"{n},{n},{ms / 1e3}\n" for n, ms in CORI_STEP_MS.items() if n <= CALIBRATED_NODES]
    series.write_text("nodes,batch,step_s\n" + "".join(small))

    def predict(nodes: int, *options: object) -> Record:
        pins = ["--partitions", 1, "--replicas", nodes, "--threads", CORI["cores_per_socket"]]
        job = ["--machine", machine, "--nodes", nodes, "--batch", nodes]
        return tune(model, folder / "plan.db", *job, *pins, *options)

    plain_ms = {nodes: 1e3 * predict(nodes)["predicted_step_s"] for nodes in CORI_STEP_MS}
    rows = []
    for nodes, measured_ms in CORI_STEP_MS.items():
        fitted_ms = 1e3 * predict(nodes, "--series", series)["predicted_step_s"]
        row = [f"**{nodes:,}**" if nodes > CALIBRATED_NODES else nodes, f"{measured_ms} ms"]
        row += [f"{fitted_ms:.0f} ms", error_text(fitted_ms, measured_ms, 1)]
        row += [f"{plain_ms[nodes]:.0f} ms"]
        rows.append(row + [f"{ms[1] / ms[nodes]:.0%}" for ms in (CORI_STEP_MS, plain_ms)])
    heading = ["nodes", "measured step", "calibrated", "error", "uncalibrated"]
    print_table([*heading, "measured efficiency", "uncalibrated efficiency"], rows)


def check_threads(args: argparse.Namespace, folder: Path) -> None:
    """Predicts each model's step from costs with these threads, and from those with one alone."""
    rows = []
    for model, timed in models.each(args.models):
        single = folder / "single.db"
        pins = ["--batch", args.batch, "--partitions", 1, "--replicas", 1, "--micro-batches", 1]
        pins += ["--threads", args.threads]
        step_s = tune(model, timed, *pins)["predicted_step_s"]
        shutil.copy(timed, single)
        with closing(sqlite3.connect(single)) as db, db:
            db.execute("DELETE FROM unit_cost WHERE threads > 1")
        carried_s = tune(model, folder / "far.db", *pins, "--from", single)["predicted_step_s"]
        cells = [f"{figure(1e3 * seconds)} ms" for seconds in (step_s, carried_s)]
        rows.append([model.stem, *cells, error_text(carried_s, step_s)])
    print_table(["model", "from timed threads", "from one thread", "difference"], rows)


def check_slices(args: argparse.Namespace, folder: Path) -> None:
    """Plans for a large machine from a whole profile, and from one that a memory limit sliced."""
    model = models.write(args.model, folder)
    pins = ["--batch", args.batch, "--cores", 1, "--micro-batches", 1]
    rows = []
    for name, limit in (("whole layers", []), ("a slice", ["--memory", args.memory])):
        database = folder / f"{name}.db"
        tune(model, database, *pins, *limit)
        plan = tune(model, folder / "far.db", *pins, "--from", database, "--memory", "1T")
        step_ms, peak_mib = 1e3 * plan["predicted_step_s"], plan["predicted_peak_bytes"] >> 20
        rows.append([name, f"{step_ms:.0f} ms", f"{peak_mib:,} MiB"])
    print_table(["timed on", "predicted step", "predicted memory"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    cosmoflow = commands.add_parser("cosmoflow", help="against CosmoFlow's scaling on Cori")
    cosmoflow.set_defaults(run=against_cosmoflow)

    threads = commands.add_parser("threads", help="costs carried from one thread to several")
    threads.add_argument("models", nargs="+", help="names from models.py, or files")
    threads.add_argument("--threads", type=int, default=2)
    threads.add_argument("--batch", type=int, default=16)
    threads.set_defaults(run=check_threads)

    slices = commands.add_parser("slices", help="costs from slices, beside those of whole layers")
    slices.add_argument("model", help="a name from models.py, or a file")
    slices.add_argument("memory", help="a limit that the model fits, and its profile does not")
    slices.add_argument("--batch", type=int, default=16)
    slices.set_defaults(run=check_slices)

    args = parser.parse_args()
    with TemporaryDirectory(dir=".") as folder:
        args.run(args, Path(folder).resolve())


if __name__ == "__main__":
    main()
