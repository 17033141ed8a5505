#!/usr/bin/env python3
"""Hold data, model and hybrid plans against their predictions, on the hosts of this job.

The model has little to compute, so that slow links bound its step.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import benchmark, error_text, print_table, tune
from network import Network

LAYERS, WIDTH, BATCH = 16, 128, 1024


def compare(model: Path, hosts: int, partitions: int) -> list[object]:
    replicas = hosts // partitions
    pins = ["--partitions", partitions, "--replicas", replicas, "--threads", 1]
    pins += ["--micro-batches", 4 if partitions > 1 else 1]
    database = model.with_suffix(".db")
    plan = tune(model, database, "--nodes", hosts, "--batch", BATCH, *pins)
    times = plan["predicted_step_s"], benchmark(database, plan["plan_id"], 3)["step_s"]
    cells = [f"{1e3 * seconds:,.0f} ms" for seconds in times]
    return [hosts, f"{partitions} × {replicas}", *cells, error_text(*times)]


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", type=int, help="an even number from 4 up")
    hosts = parser.parse_args().hosts
    net, model = Network("narrow"), folder / "model.json"
    model.write_text(net.classify(net.dense(net.input(WIDTH), *[WIDTH] * LAYERS)).to_json())
    rows = [compare(model, hosts, partitions) for partitions in sorted({1, 2, hosts // 2, hosts})]
    print_table(["hosts", "partitions × replicas", "predicted", "measured", "error"], rows)


if __name__ == "__main__":
    with TemporaryDirectory(dir=".") as temporary:
        main(Path(temporary))
