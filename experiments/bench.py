#!/usr/bin/env python3
"""Benchmark hpf beside its peers, in turns, on the cores that this process may use.

Set TORCH_PYTHON, KERAS_PYTHON and HOROVOD_PYTHON to interpreters that have those (by default, this
one). A peer that is not installed is left out. The first round tries each of a peer's set-ups, and
later ones run the fastest.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import models
from commands import BIN, Record, print_row, query, run_json

PEERS = Path(__file__).resolve().parent / "peers"
TITLES = {"torch": "PyTorch", "keras": "Keras", "horovod": "Horovod"}
BATCHES = {
    "resnet110_v1": 128,
    "vgg16": 128,
    "resnet1001_v2": 32,
    "unet": 4,
    "mobilenet_v2": 32,
    "resnet50": 32,
    "transformer": 32,
    "mlp": 256,
    "lstm": 64,
    "cosmoflow": 8,
    "volume": 2,
}
HOROVOD_MODELS = ["resnet110_v1", "vgg16", "resnet1001_v2"]
# Without this, glibc gives PyTorch's activations back to the system, to be faulted in each step.
KEEP_HEAP = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("mmap_threshold=4000000000", "trim_threshold=20000000000", "hugetlb=1")
)

Runner = Callable[[int], Record]  # takes the number of steps to time


@dataclass
class Case:
    name: str
    model: Path
    batch: int
    precision: str


def count_cores() -> int:
    topologies = (Path(f"/sys/devices/system/cpu/cpu{n}/topology") for n in os.sched_getaffinity(0))
    return len({(topology / "thread_siblings_list").read_text() for topology in topologies})


def processor_field(pattern: str) -> str:
    found = re.search(rf"^(?:{pattern})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def fma_peak_gflops(folder: Path) -> float:
    program = folder / "fma_peak"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp"]
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, *flags, PEERS / "fma_peak.c", "-o", program], check=True)
    threads = {"OMP_NUM_THREADS": str(count_cores()), "OMP_PLACES": "cores"}
    return float(run_json([program], threads)["gflops"])


def interpreter(module: str) -> Path | None:
    variable = f"{module.upper()}_PYTHON"
    python = Path(os.environ.get(variable, sys.executable)).absolute()
    test = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{module}'))"
    if subprocess.run([python, "-c", test], cwd=PEERS, check=False).returncode == 0:
        return python
    print(f"Leaving out {module}: {python} lacks it (set {variable})", file=sys.stderr)
    return None


def run_peer(words: list[object], steps: int, **env: str) -> Record:
    return run_json(words, env | {"LAUNCHED_AT": str(time.time()), "TIMED_STEPS": str(steps)})


def peer_setups(peer: str, python: Path, case: Case) -> list[Runner]:
    """In a row for bfloat16, a peer may stay in float32 if that is faster, as hpf may."""
    cores = count_cores()
    script = [python, PEERS / f"{peer}_steps.py", case.model, case.batch]
    precisions = sorted({"float32", case.precision})
    if peer == "torch":
        return [
            partial(run_peer, [*script, precision, ranks, cores // ranks], GLIBC_TUNABLES=KEEP_HEAP)
            for precision in precisions
            for ranks in sorted({1, math.gcd(cores, case.batch)})
        ]
    if peer == "keras":
        return [
            partial(run_peer, [*script, precision], TF_ENABLE_ONEDNN_OPTS=onednn)
            for precision in precisions
            for onednn in "01"
        ]
    if case.name not in HOROVOD_MODELS or case.precision != "float32":
        return []
    path = f"{python.parent}:{os.environ['PATH']}"  # for the MPI that it was built with
    words = ["mpiexec", "-n", cores, "--bind-to", "core", *script]
    return [partial(run_peer, words, PATH=path, OMP_NUM_THREADS="1", TF_ENABLE_ONEDNN_OPTS="1")]


def run_hpf(programs: Path, database: Path, steps: int) -> Record:
    run = run_json([programs / "hpf-run", database, "--no-baselines", "--json", "--steps", steps])
    sql = "SELECT sum(peak_bytes) FROM ranks WHERE run_id = ?"
    return run | {"total_bytes": query(database, sql, run["run_id"])[0][0]}


def tuned_plan(programs: Path, plans: Path, case: Case) -> Path:
    """One that is in the folder already is taken as it is."""
    in_float32 = case.precision == "float32"
    database = plans / (f"{case.name}.db" if in_float32 else f"{case.name}-{case.precision}.db")
    if not database.exists() or not query(database, "SELECT 1 FROM plans"):
        plans.mkdir(parents=True, exist_ok=True)
        words = [programs / "hpf-tune", case.model, "-o", database, "--json", "--batch", case.batch]
        start = time.time()
        run_json(words if in_float32 else [*words, "--precision", case.precision])
        print(f"Tuned {database} in {time.time() - start:.0f} s", file=sys.stderr)
    if query(database, "SELECT 1 FROM plans WHERE batch <> ?", case.batch):
        sys.exit(f"{database} has plans for another batch than {case.batch}; remove it")
    return database


def other_setups(args: argparse.Namespace, case: Case) -> list[Runner]:
    usage = subprocess.check_output([args.other / "hpf-tune", "--help"], text=True)
    if case.precision != "float32" and "--precision" not in usage:
        return []
    return [partial(run_hpf, args.other, tuned_plan(args.other, args.other_plans, case))]


def take_turns(setups: list[list[Runner]], rounds: int, steps: int) -> list[list[Record]]:
    """For each trainer, its run in each round, or none if it has no set-up."""
    runs: list[list[Record]] = [[] for _ in setups]
    for _ in range(rounds):
        for runners, own in zip(setups, runs, strict=True):
            tried = [(runner(steps), runner) for runner in runners]
            if tried:
                run, fastest = max(tried, key=lambda pair: pair[0]["images_per_s"])
                own.append(run)
                runners[:] = [fastest]
    return runs


def median(runs: list[Record], key: str) -> float:
    return float(statistics.median(run[key] for run in runs))


def rate_text(runs: list[Record]) -> str:
    rate = median(runs, "images_per_s")
    return f"{rate:.3g}" if rate < 100 else f"{rate:.0f}"


def beside(own: list[Record], runs: list[Record]) -> list[str]:
    """The machine drifts, so ratios are taken within a round."""
    if not runs:
        return ["", ""]
    ratios = [a["images_per_s"] / b["images_per_s"] for a, b in zip(own, runs, strict=True)]
    return [rate_text(runs), f"{statistics.median(ratios):.2f}"]


def resources(runs: list[Record]) -> str:
    if not runs:
        return ""
    return f"{median(runs, 'total_bytes') / 2**20:.0f}, {median(runs, 'first_step_s'):.1f}"


def compare(case: Case, args: argparse.Namespace, peers: dict[str, Path], peak: float) -> list[str]:
    database = tuned_plan(BIN, args.plans, case)
    setups: list[list[Runner]] = [[partial(run_hpf, BIN, database)]]
    setups += [peer_setups(peer, python, case) for peer, python in peers.items()]
    setups += [other_setups(args, case)] if args.other else []
    step_s = query(database, "SELECT min(predicted_step_s) FROM plans")[0][0]
    runs = take_turns(setups, args.rounds, max(2, round(args.seconds / step_s)))
    rate = median(runs[0], "images_per_s")
    share = rate * models.MODELS[case.name]().flops / (peak * 1e9)
    row = [f"{case.name}, {case.batch}", case.precision, rate_text(runs[0]), f"{share:.0%}"]
    row += [cell for theirs in runs[1:] for cell in beside(runs[0], theirs)]
    return row + [resources(own) for own in runs if args.resources]


def choose_precisions() -> list[str]:
    if {"avx512_bf16", "amx_bf16", "bf16"} & set(processor_field("flags|Features").split()):
        return ["float32", "bf16"]
    print("There are no rows for bf16, since this processor has no instructions for it.")
    return ["float32"]


def parse_arguments(folder: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=BATCHES, default=list(BATCHES), metavar="NAME")
    add("--precisions", nargs="+", choices=["float32", "bf16"], help="(what the processor has)")
    add("--peers", nargs="*", choices=TITLES, default=["torch"], help="(torch)")
    add("--rounds", type=int, default=3, help="(3)")
    add("--seconds", type=float, default=1, help="a turn has the steps that hpf takes in so many")
    add("--batch", type=int, help="in place of each model's own")
    add("--plans", type=Path, default=folder / "plans", help="a folder that keeps hpf's plans")
    add("--other", type=Path, help="a folder with another build's programs, as one more peer")
    add("--other-plans", type=Path, default=folder / "other", help="the same for its plans")
    add("--resources", action="store_true", help="add peak memory and the time to the first step")
    return parser.parse_args()


def print_heading(args: argparse.Namespace, peers: dict[str, Path]) -> None:
    titles = [TITLES[peer] for peer in peers] + (["other hpf"] if args.other else [])
    heading = ["model, batch", "precision", "hpf, samples/s", "of peak"]
    heading += [cell for title in titles for cell in (title, "ratio")]
    heading += [f"{title}: MiB, first step (s)" for title in ["hpf", *titles] if args.resources]
    print()
    print_row(heading)
    print_row(["---"] * len(heading))


def main(folder: Path) -> None:
    args = parse_arguments(folder)
    peers = {peer: python for peer in args.peers if (python := interpreter(peer))}
    peak = fma_peak_gflops(folder)
    processor = processor_field("model name") or os.uname().machine
    print(f"{processor}, {count_cores()} cores, with a float32 peak of {peak:.0f} GFLOP/s.")
    precisions = args.precisions or choose_precisions()
    print_heading(args, peers)
    for name in args.models:
        for precision in precisions:
            case = Case(name, models.write(name, folder), args.batch or BATCHES[name], precision)
            print_row(compare(case, args, peers, peak))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
