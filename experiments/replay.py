#!/usr/bin/env python3
"""Replay plans' action lists under SimGrid's SMPI on a fat tree, and compare hpf's predictions.

It needs smpicc and smpirun (Debian's libsimgrid-dev).
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import BIN, ROOT, Record, error_text, print_table, tune
from network import Network

SCRIPT = BIN.parent / "experiments/script"
NODES_PER_LEAF = 16
LOCAL_LATENCY_US, LOCAL_GB_PER_S = 0.6, 4
SETTINGS = {
    # Flows share links fairly, with none of the corrections that were fitted to TCP clusters.
    "network/model": "CM02",
    "network/crosstraffic": "no",
    "network/TCP-gamma": "1e12",
    "smpi/simulate-computation": "no",
    "smpi/wtime": 0,
    "smpi/async-small-thresh": 8192,
    "smpi/send-is-detached-thresh": 8192,
    "smpi/auto-shared-malloc-thresh": 1 << 25,
    "smpi/privatization": "no",
}


@dataclass
class Case:
    nodes: int
    cores: int
    partitions: int
    options: str


CASES = [
    Case(64, 1, 1, "--shard off --allreduce ring"),
    Case(64, 1, 1, "--shard on --allreduce halving"),
    Case(64, 1, 64, "--schedule 1f1b"),
    Case(64, 1, 64, "--schedule zb-v"),
    Case(64, 1, 8, "--schedule 1f1b"),
    Case(64, 1, 8, "--schedule interleaved"),
    Case(64, 4, 1, "--shard off --allreduce halving"),
    Case(64, 4, 16, "--schedule 1f1b --allreduce halving"),
    Case(512, 1, 1, "--shard off --allreduce halving"),
    Case(512, 1, 512, "--schedule 1f1b"),
    Case(512, 1, 8, "--schedule 1f1b"),
    Case(512, 1, 32, "--schedule gpipe"),
]


def residual_mlp() -> Network:
    """It has a layer for each of 512 nodes, and skips that pass a partition by."""
    net = Network("residual_mlp")
    x = net.input(64)
    for _ in range(256):
        x = net.add("Add", x, net.dense(x, 64, 64))
    return net.classify(x)


def describe(args: argparse.Namespace, case: Case, speed: float) -> str:
    local = {"latency_us": LOCAL_LATENCY_US, "bandwidth_gb_per_s": LOCAL_GB_PER_S}
    network = {"latency_us": args.latency_us / speed, "bandwidth_gb_per_s": args.gb_per_s * speed}
    node = {"cores_per_socket": case.cores, "memory": "64G", "socket_bandwidth_gb_per_s": 100}
    tree = {"nodes_per_leaf": NODES_PER_LEAF, "oversubscription": args.oversubscription}
    return json.dumps(node | tree | {"links": {"cache": local, "network": network}})


def platform(args: argparse.Namespace, case: Case) -> str:
    """Two levels of switches. The way from one leaf to another has four links."""
    spines = NODES_PER_LEAF // args.oversubscription
    return f"""<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="tree" prefix="node" suffix="" radical="0-{case.nodes - 1}" core="{case.cores}"
    speed="1Gf" bw="{args.gb_per_s}GBps" lat="{args.latency_us / 4}us" topology="FAT_TREE"
    topo_parameters="2;{NODES_PER_LEAF},{case.nodes // NODES_PER_LEAF};1,{spines};1,1"
    loopback_bw="{LOCAL_GB_PER_S}GBps" loopback_lat="{LOCAL_LATENCY_US}us"/>
</platform>
"""


def make_plan(args: argparse.Namespace, case: Case, speed: float) -> Record:
    machine = args.folder / "machine.json"
    machine.write_text(describe(args, case, speed))
    replicas = case.nodes * case.cores // case.partitions
    most = min(64, 4096 // case.partitions)  # for the replay's own time
    micro_batches = min(2 * case.partitions, most) if case.partitions > 1 else 1
    pins = ["--partitions", case.partitions, "--replicas", replicas, "--threads", 1]
    pins += ["--micro-batches", micro_batches, "--batch", 64 * micro_batches * replicas]
    pins += ["--machine", machine, "--nodes", case.nodes, *case.options.split()]
    return tune(args.folder / "model.json", args.folder / "plans.db", *pins)


def replay_s(args: argparse.Namespace, case: Case, plan: Record) -> float:
    with TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name)
        subprocess.run([SCRIPT, args.folder / "plans.db", str(plan["plan_id"]), name], check=True)
        (folder / "tree.xml").write_text(platform(args, case))
        hosts = [f"node{rank // case.cores}\n" for rank in range(case.nodes * case.cores)]
        (folder / "hosts").write_text("".join(hosts))
        command = ["smpirun", "-np", str(len(hosts)), "-platform", "tree.xml", "-hostfile", "hosts"]
        command += [f"--cfg={key}:{value}" for key, value in SETTINGS.items()]
        command += ["--log=root.thres:error", "../replay", "."]
        return float(subprocess.check_output(command, cwd=folder))


def compare(args: argparse.Namespace, case: Case) -> list[str]:
    plan = make_plan(args, case, 1)
    times = plan["predicted_step_s"], replay_s(args, case, plan)
    network = 1 - make_plan(args, case, 1000)["predicted_step_s"] / times[0]
    return [
        f"{case.nodes} × {case.cores}",
        f"{case.partitions} × {plan['replicas']}",
        f"{plan['schedule']} of {plan['micro_batches']}" if case.partitions > 1 else "",
        plan["allreduce"] + ", sharded" * plan["sharded"] if plan["replicas"] > 1 else "",
        f"{network:.0%}",
        *(f"{1e3 * seconds:.1f} ms" for seconds in times),
        error_text(*times, 1),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency-us", type=float, default=10)
    parser.add_argument("--gb-per-s", type=float, default=0.125)
    parser.add_argument("--oversubscription", type=int, choices=[1, 2, 4], default=2)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)), help="from 0")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/experiments/simgrid")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["make", "-s", "-C", ROOT, SCRIPT.relative_to(ROOT)], check=True)
    source = ROOT / "experiments/simgrid/replay.c"
    subprocess.run(["smpicc", "-O2", source, "-o", args.folder / "replay"], check=True)
    (args.folder / "model.json").write_text(residual_mlp().to_json())
    rows = []
    for case in (CASES[i] for i in args.cases):
        rows.append(compare(args, case))
        print(*rows[-1], file=sys.stderr)
    heading = ["nodes × ranks", "partitions × replicas", "schedule", "sums", "network"]
    print_table([*heading, "hpf", "SimGrid", "difference"], rows)


if __name__ == "__main__":
    main()
