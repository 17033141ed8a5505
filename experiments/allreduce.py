#!/usr/bin/env python3
"""Compare the allreduce model with OSU's measurement on a cluster.

The model gets that cluster's osu_latency and osu_bw, and this host's shared-memory link.
"""

import argparse
import json
import tempfile
from pathlib import Path

from commands import print_table, query, tune
from models import Network

CLASSES = 16


def predict_s(size: int, machine: Path, args: argparse.Namespace) -> float:
    """For a model whose gradients are `size` bytes."""
    net = Network("weights")
    net.add("Dense", net.input(size // 4 // CLASSES), units=CLASSES, use_bias=False)
    model, database = machine.with_name("model.json"), machine.with_name("plan.db")
    model.write_text(net.to_json())
    ranks = args.nodes * args.ranks_per_node
    pins = ["--replicas", ranks, "--partitions", 1, "--micro-batches", 1, "--batch", ranks]
    plan = tune(model, database, "--machine", machine, "--nodes", args.nodes, *pins)
    sql = "SELECT allreduce_s FROM partitions WHERE plan_id = ?"
    return float(query(database, sql, plan["plan_id"])[0][0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("osu_latency", "osu_bw", "osu_allreduce"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--ranks-per-node", type=int, default=32)
    args = parser.parse_args()
    lines = [line.split() for line in args.osu_allreduce.read_text().splitlines()]
    measured_us = {
        int(cells[0]): float(cells[1]) for cells in lines if cells and cells[0].isdigit()
    }
    network = {key: str(getattr(args, key).resolve()) for key in ("osu_latency", "osu_bw")}
    # The sizes and the memory bandwidth are required, and play no part in an allreduce.
    description = {"cores_per_socket": args.ranks_per_node, "links": {"network": network}}
    description |= {"l2": "1M", "l3": "32M", "memory": "192G", "socket_bandwidth_gb_per_s": 100}

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        machine = Path(folder, "machine.json")
        machine.write_text(json.dumps(description))
        for size in (size for size in measured_us if size >= 1 << 16):
            model_us = 1e6 * predict_s(size, machine, args)
            ratio = model_us / measured_us[size]
            rows.append(
                [str(size >> 10), f"{model_us:.0f}", f"{measured_us[size]:.0f}", f"{ratio:.2f}"]
            )
    print_table(["KiB", "simulated (us)", "measured (us)", "ratio"], rows)


if __name__ == "__main__":
    main()
