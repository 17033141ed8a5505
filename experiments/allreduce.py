#!/usr/bin/env python3
"""Check the allreduce algorithms' cost model, and the planner's choice among them."""

import argparse
import csv
import json
import shutil
import sqlite3
import statistics
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import BIN, print_table, query, tune
from network import Network

ALGORITHMS = ("ring", "halving", "doubling", "node", "mpi")
PICO_NAMES = {
    "ring_ompi": "ring",
    "rabenseifner_ompi": "halving",
    "recursive_doubling_ompi": "doubling",
    "default_ompi": "mpi",
}
CLASSES = 16

Times = dict[tuple[str, int], float]


def simulate(folder: Path, description: dict[str, object], nodes: int, ranks: int) -> Times:
    """Microseconds by algorithm and size."""
    machine = folder / "machine.json"
    # These sizes are required, and play no part in an allreduce.
    machine.write_text(json.dumps(description | {"l2": "1M", "l3": "32M", "memory": "192G"}))
    command = [str(BIN / "hpf-tune"), "--collectives", "--json", "--machine", str(machine)]
    command += ["--nodes", str(nodes), "--ranks-per-node", str(ranks)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rows = [json.loads(line) for line in lines]
    return {(row["algorithm"], row["bytes"]): 1e6 * row["predicted_s"] for row in rows}


def size_text(size: int) -> str:
    unit = min((size.bit_length() - 1) // 10, 2)
    return f"{size >> 10 * unit} {('B', 'KiB', 'MiB')[unit]}"


def read_pico(table: Path, system: str, nodes: int) -> Times:
    with table.open() as file:
        return {
            (PICO_NAMES[row["algorithm"]], int(row["bytes"])): float(row["median_us"])
            for row in csv.DictReader(file, delimiter="\t")
            if (row["system"], int(row["nodes"])) == (system, nodes)
        }


def against_pico(args: argparse.Namespace, folder: Path) -> None:
    network = {"latency_us": args.latency_us, "bandwidth_gb_per_s": args.bandwidth_gb_per_s}
    node = {"cores_per_socket": 1, "socket_bandwidth_gb_per_s": 100}
    simulated = simulate(folder, node | {"links": {"network": network}}, args.nodes, 1)
    measured = read_pico(args.table, args.system, args.nodes)
    sizes = sorted({size for _, size in measured if size >= 1 << 14})
    rows, errors = [], []
    for name in PICO_NAMES.values():
        ratios = [simulated[name, size] / measured[name, size] for size in sizes]
        own = [abs(ratio - 1) for ratio in ratios]
        errors += own if name != "mpi" else []
        rows.append([name, *(f"{ratio:.2f}" for ratio in ratios), f"{statistics.median(own):.0%}"])
    print_table(["simulated over measured", *map(size_text, sizes), "median error"], rows)
    print(f"The median error of the forced algorithms is {statistics.median(errors):.0%}.")


def against_osu(args: argparse.Namespace, folder: Path) -> None:
    network = {key: str(getattr(args, key).resolve()) for key in ("osu_latency", "osu_bw")}
    node = {
        "sockets": args.sockets,
        "cores_per_socket": args.cores_per_socket,
        "socket_bandwidth_gb_per_s": args.socket_bandwidth_gb_per_s,
        "links": {"network": network},
    }
    simulated = simulate(folder, node, args.nodes, args.ranks_per_node)
    lines = [line.split() for line in args.osu_allreduce.read_text().splitlines()]
    measured = {int(cells[0]): float(cells[1]) for cells in lines if cells and cells[0].isdigit()}
    rows = []
    for size in (size for size in measured if size >= 8):
        name = "doubling" if size < args.ring_from else "ring"
        ratios = (simulated[own, size] / measured[size] for own in (name, "mpi"))
        rows.append([size_text(size), measured[size], name, *(f"{ratio:.2f}" for ratio in ratios)])
    print_table(["", "measured µs", "the library ran", "simulated over measured", "mpi"], rows)


def plan_choice(size: int, database: Path, hosts: int, *options: object) -> str:
    """The algorithm of a plan with a replica on each host, and gradients of `size` bytes."""
    net = Network("weights")
    net.add("Dense", net.input(size // 4 // CLASSES), units=CLASSES, use_bias=False)
    model = database.with_name("model.json")
    model.write_text(net.to_json())
    pins = ["--replicas", hosts, "--partitions", 1, "--micro-batches", 1, "--threads", 1]
    options += ("--nodes", hosts, "--batch", hosts, "--shard", "off")
    return str(tune(model, database, *pins, *options)["allreduce"])


def check_choices(args: argparse.Namespace, folder: Path) -> None:
    """The times are those of a second profile, which no plan has seen."""
    first, second, pair = (folder / f"{name}.db" for name in ("first", "second", "pair"))
    choices = {size: [plan_choice(size, first, args.hosts)] for size in args.sizes}
    shutil.copy(first, pair)
    with closing(sqlite3.connect(pair)) as db, db:
        db.execute("DELETE FROM allreduce_cost WHERE hosts > 2")
    for size in args.sizes:
        choices[size].append(plan_choice(size, folder / "far.db", args.hosts, "--from", pair))
    plan_choice(args.sizes[0], second, args.hosts)

    sql = "SELECT algorithm, seconds FROM allreduce_costs WHERE (hosts, ranks, bytes) = (?, ?, ?)"
    rows = []
    for size in args.sizes:
        times = dict(query(second, sql, args.hosts, args.hosts, size))
        cells = [f"{1e3 * times[name]:.2f}" if name in times else "" for name in ALGORITHMS]
        for name in choices[size]:
            loss = f" +{times[name] / min(times.values()) - 1:.0%}" if name in times else ""
            cells.append(name + loss)
        rows.append([size_text(size), *cells])
    print_table([f"ms on {args.hosts} hosts", *ALGORITHMS, "chosen", "from two hosts"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    pico = commands.add_parser("pico", help="against a table of times with one rank a node")
    pico.add_argument("table", type=Path, help="system, nodes, algorithm, bytes and median_us")
    pico.add_argument("system")
    pico.add_argument("nodes", type=int)
    pico.add_argument("latency_us", type=float)
    pico.add_argument("bandwidth_gb_per_s", type=float)
    pico.set_defaults(run=against_pico)

    osu = commands.add_parser("osu", help="against the outputs of OSU's micro-benchmarks")
    for name in ("osu_latency", "osu_bw", "osu_allreduce"):
        osu.add_argument(name, type=Path)
    osu.add_argument("--nodes", type=int, default=2)
    osu.add_argument("--ranks-per-node", type=int, default=32)
    osu.add_argument("--sockets", type=int, default=2)
    osu.add_argument("--cores-per-socket", type=int, default=28)
    osu.add_argument("--socket-bandwidth-gb-per-s", type=float, default=105)
    osu.add_argument("--ring-from", type=int, default=10000, help="bytes, as in Open MPI 3")
    osu.set_defaults(run=against_osu)

    choices = commands.add_parser("choices", help="on the hosts of this job")
    choices.add_argument("hosts", type=int)
    choices.add_argument("--sizes", type=int, nargs="+", default=[4**i for i in range(5, 11)])
    choices.set_defaults(run=check_choices)

    args = parser.parse_args()
    with TemporaryDirectory(dir=".") as folder:
        args.run(args, Path(folder).resolve())


if __name__ == "__main__":
    main()
