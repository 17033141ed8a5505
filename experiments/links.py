#!/usr/bin/env python3
"""Hold data, model and hybrid plans against their predictions, on the hosts of this job.

The model has little to compute, so that slow links bound its step.
"""

import argparse
from pathlib import Path

from commands import benchmark, layout, print_table, query, tune
from network import Network

COMPUTATION = "SELECT sum(compute_s + update_s) FROM plan_partition WHERE plan_id = ?"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", type=int, help="an even number from 4 up")
    parser.add_argument("--width", type=int, default=128, help="of the 16 dense layers")
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--folder", type=Path, default=Path("build/experiments/links"))
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    model, database = args.folder / "model.json", args.folder / f"{args.hosts}.db"
    net = Network("narrow")
    model.write_text(net.classify(net.dense(net.input(args.width), *[args.width] * 16)).to_json())
    rows = []
    for partitions in sorted({1, 2, args.hosts // 2, args.hosts}):
        pins = ["--partitions", partitions, "--replicas", args.hosts // partitions, "--threads", 1]
        pins += ["--micro-batches", 4 if partitions > 1 else 1]
        plan = tune(model, database, "--nodes", args.hosts, "--batch", args.batch, *pins)
        measured = benchmark(database, plan, "--steps", 3)["step_s"]
        predicted = plan["predicted_step_s"]
        computed = plan["replicas"] * query(database, COMPUTATION, plan["plan_id"])[0][0]
        times = [f"{1e3 * seconds:.0f} ms" for seconds in (computed, predicted, measured)]
        rows.append([layout(plan), plan["allreduce"], *times, f"{predicted / measured - 1:+.1%}"])
    heading = ["plan", "allreduce", "all ranks' computation", "predicted", "measured", "error"]
    print_table(heading, rows)


if __name__ == "__main__":
    main()
