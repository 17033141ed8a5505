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
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import models
from commands import BIN, Record, figure, median, print_table, query, run_json, speedup

PEERS = Path(__file__).resolve().parent / "peers"
TITLES = {"torch": "PyTorch", "keras": "Keras", "horovod": "Horovod"}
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

    def label(self) -> str:
        return f"{self.name}, {self.batch}" + ", bf16" * (self.precision == "bf16")

    def ranks(self) -> int:
        """Of a peer that divides the batch."""
        return math.gcd(count_cores(), self.batch)


@dataclass
class Result:
    case: Case
    runs: dict[str, list[Record]]  # each trainer's run in each round, if it has a set-up
    tuning_s: float


def count_cores() -> int:
    topologies = (Path(f"/sys/devices/system/cpu/cpu{n}/topology") for n in os.sched_getaffinity(0))
    return len({(topology / "thread_siblings_list").read_text() for topology in topologies})


def processor_field(pattern: str) -> str:
    found = re.search(rf"^(?:{pattern})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


class Peak:
    """The cores' best rate of multiply-adds. Other load only lowers it, so it is tried often."""

    def __init__(self, folder: Path) -> None:
        self.gflops = 0.0
        self.program = folder / "fma_peak"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp"]
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, *flags, PEERS / "fma_peak.c", "-o", self.program], check=True)

    def measure(self) -> None:
        threads = {"OMP_NUM_THREADS": str(count_cores()), "OMP_PLACES": "cores"}
        self.gflops = max(self.gflops, run_json([self.program], threads)["gflops"])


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
            for ranks in sorted({1, case.ranks()})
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
    words = ["mpiexec", "-n", case.ranks(), "--bind-to", "core", *script]
    return [partial(run_peer, words, PATH=path, OMP_NUM_THREADS="1", TF_ENABLE_ONEDNN_OPTS="1")]


def run_hpf(programs: Path, database: Path, steps: int) -> Record:
    run = run_json([programs / "hpf-run", database, "--no-baselines", "--json", "--steps", steps])
    sql = "SELECT sum(peak_bytes) FROM ranks WHERE run_id = ?"
    return run | {"total_bytes": query(database, sql, run["run_id"])[0][0]}


def tuned_plan(programs: Path, plans: Path, case: Case, *options: object) -> Path:
    """One that is in the folder already is taken as it is. A file beside it has the time taken."""
    if case.precision != "float32":
        options += ("--precision", case.precision)
    database = plans / ("".join(map(str, [case.name, *options])) + ".db")
    if not database.exists() or not query(database, "SELECT 1 FROM plans"):
        plans.mkdir(parents=True, exist_ok=True)
        words = [programs / "hpf-tune", case.model, "-o", database, "--json", "--batch", case.batch]
        start = time.time()
        run_json([*words, *options])
        database.with_suffix(".seconds").write_text(f"{time.time() - start}")
    if query(database, "SELECT 1 FROM plans WHERE batch <> ?", case.batch):
        sys.exit(f"{database} has plans for another batch than {case.batch}; remove it")
    return database


def other_setups(args: argparse.Namespace, case: Case) -> list[Runner]:
    usage = subprocess.check_output([args.other / "hpf-tune", "--help"], text=True)
    if case.precision != "float32" and "--precision" not in usage:
        return []
    return [partial(run_hpf, args.other, tuned_plan(args.other, args.other_plans, case))]


def run_fastest(runners: list[Runner], steps: int) -> Record:
    """Leaves only that set-up for later rounds."""
    tried = [(runner(steps), runner) for runner in runners]
    run, fastest = max(tried, key=lambda pair: pair[0]["images_per_s"])
    runners[:] = [fastest]
    return run


def compare(case: Case, args: argparse.Namespace, peers: dict[str, Path], peak: Peak) -> Result:
    """Peers may take minutes to start. So they go first, and hpf's steps follow right on theirs."""
    groups = ["--norm-group", case.batch // case.ranks()] if args.rank_norms else []
    database = tuned_plan(BIN, args.plans, case, *groups)
    setups = {TITLES[peer]: peer_setups(peer, python, case) for peer, python in peers.items()}
    setups["hpf"] = [partial(run_hpf, BIN, database)]
    if args.other:
        setups["other hpf"] = other_setups(args, case)
    step_s = query(database, "SELECT min(predicted_step_s) FROM plans")[0][0]
    steps = max(2, round(args.seconds / step_s))
    runs: dict[str, list[Record]] = {title: [] for title in setups}
    for _ in range(args.rounds):
        for title in (title for title in setups if setups[title]):
            runs[title].append(run_fastest(setups[title], steps))
            rate = figure(runs[title][-1]["images_per_s"])
            print(f"{case.label()}: {title} trains {rate} samples/s", file=sys.stderr)
        peak.measure()
    return Result(case, runs, float(database.with_suffix(".seconds").read_text()))


def beside(own: list[Record], runs: list[Record]) -> list[str]:
    return [figure(median(runs, "images_per_s")), f"{speedup(own, runs):.2f}"] if runs else ["", ""]


def print_speeds(results: list[Result], peak: Peak) -> None:
    others = [title for title in results[0].runs if title != "hpf"]
    rows = []
    for result in results:
        own = result.runs["hpf"]
        rate = median(own, "images_per_s")
        share = rate * models.MODELS[result.case.name]().flops / (peak.gflops * 1e9)
        row = [result.case.label(), figure(rate), f"{share:.0%}"]
        row += [cell for title in others for cell in beside(own, result.runs[title])]
        rows.append([*row, f"{result.tuning_s:.0f} s"])
    heading = ["model, batch", "hpf, samples/s", f"of {peak.gflops:.0f} GFLOP/s"]
    heading += [cell for title in others for cell in (title, "ratio")]
    print_table([*heading, "hpf's tuning"], rows)


def print_resources(result: Result) -> None:
    rows = [
        [
            title,
            *beside(result.runs["hpf"], runs),
            f"{median(runs, 'total_bytes') / 2**30:.1f} GiB",
            f"{median(runs, 'first_step_s'):.0f} s",
        ]
        for title, runs in result.runs.items()
        if runs
    ]
    heading = ["samples/s", "hpf's ratio", "memory of all ranks", "until the first step ends"]
    print_table([result.case.label(), *heading], rows)


def choose_precisions() -> list[str]:
    if {"avx512_bf16", "amx_bf16", "bf16"} & set(processor_field("flags|Features").split()):
        return ["float32", "bf16"]
    print("There are no rows for bf16, since this processor has no instructions for it.")
    return ["float32"]


def parse_arguments(folder: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=models.BATCHES, default=[*models.BATCHES], metavar="NAME")
    add("--precisions", nargs="+", choices=["float32", "bf16"], help="(what the processor has)")
    add("--peers", nargs="*", choices=TITLES, default=["torch"], help="(torch)")
    add("--rounds", type=int, default=3, help="(3)")
    add("--seconds", type=float, default=1, help="a turn has the steps that hpf takes in so many")
    add("--batch", type=int, help="in place of each model's own")
    add("--rank-norms", action="store_true", help="give hpf the norm groups of a peer's ranks")
    add("--plans", type=Path, default=folder / "plans", help="a folder that keeps hpf's plans")
    add("--other", type=Path, help="a folder with another build's programs, as one more peer")
    add("--other-plans", type=Path, default=folder / "other", help="the same for its plans")
    add("--resources", action="store_true", help="add peak memory and the time to the first step")
    return parser.parse_args()


def main(folder: Path) -> None:
    args = parse_arguments(folder)
    peers = {peer: python for peer in args.peers if (python := interpreter(peer))}
    peak = Peak(folder)
    print(f"{processor_field('model name') or os.uname().machine}, {count_cores()} cores")
    precisions = args.precisions or choose_precisions()
    cases = [
        Case(name, models.write(name, folder), args.batch or models.BATCHES[name], precision)
        for name in args.models
        for precision in precisions
    ]
    results = []
    try:
        for case in cases:
            results.append(compare(case, args, peers, peak))
    finally:  # A failure or Ctrl-C leaves the rows that are done.
        if results:
            print_speeds(results, peak)
    for result in results if args.resources else []:
        print_resources(result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
