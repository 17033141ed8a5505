#!/usr/bin/env python3
"""Hold the allreduce algorithms' cost model against times that were measured on clusters."""

import argparse
import csv
import json
import statistics
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import BIN, print_table

PICO_NAMES = {
    "ring_ompi": "ring",
    "rabenseifner_ompi": "halving",
    "recursive_doubling_ompi": "doubling",
    "default_ompi": "mpi",
}
# Each link follows from the ring's times: Leonardo's on 512 nodes, and MareNostrum's on its 32.
PICO_SYSTEMS = [
    ("leonardo", "Leonardo", 1024, {"latency_us": 1.4, "bandwidth_gb_per_s": 2.9}),
    ("mare_nostrum", "MareNostrum", 32, {"latency_us": 1.8, "bandwidth_gb_per_s": 6.3}),
]
PICO_SIZES = [8**i << 14 for i in range(6)]
OSU_SIZES = [4**i for i in range(2, 11)]
RING_FROM_BYTES = 10000  # in Open MPI 3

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
    node = {"cores_per_socket": 1, "socket_bandwidth_gb_per_s": 100}
    rows = []
    for system, title, nodes, network in PICO_SYSTEMS:
        simulated = simulate(folder, node | {"links": {"network": network}}, nodes, 1)
        measured = read_pico(args.table, system, nodes)
        for name in PICO_NAMES.values():
            ratios = [simulated[name, size] / measured[name, size] for size in PICO_SIZES]
            error = statistics.median(abs(ratio - 1) for ratio in ratios)
            cells = [f"{ratio:.2f}" for ratio in ratios]
            rows.append([f"{title}, {nodes:,}", f"`{name}`", *cells, f"{error:.0%}"])
    print_table(["cluster, nodes", "algorithm", *map(size_text, PICO_SIZES), "median error"], rows)


def against_osu(args: argparse.Namespace, folder: Path) -> None:
    network = {key: str(getattr(args, key).resolve()) for key in ("osu_latency", "osu_bw")}
    node = {"sockets": 2, "cores_per_socket": 28, "socket_bandwidth_gb_per_s": 105}
    simulated = simulate(folder, node | {"links": {"network": network}}, 2, 32)
    lines = [line.split() for line in args.osu_allreduce.read_text().splitlines()]
    measured = {int(cells[0]): float(cells[1]) for cells in lines if cells and cells[0].isdigit()}
    own, mpi = ["what the library ran"], ["`mpi`"]
    for size in OSU_SIZES:
        ran = "doubling" if size < RING_FROM_BYTES else "ring"
        own.append(f"{simulated[ran, size] / measured[size]:.2f}")
        mpi.append(f"{simulated['mpi', size] / measured[size]:.2f}")
    print_table(["simulated as", *map(size_text, OSU_SIZES)], [own, mpi])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    pico = commands.add_parser("pico", help="against PICO's times with one rank a node")
    pico.add_argument("table", type=Path, help="system, nodes, algorithm, bytes and median_us")
    pico.set_defaults(run=against_pico)

    osu = commands.add_parser("osu", help="against OSU's micro-benchmarks on two nodes of CSD3")
    for name in ("osu_latency", "osu_bw", "osu_allreduce"):
        osu.add_argument(name, type=Path)
    osu.set_defaults(run=against_osu)

    args = parser.parse_args()
    with TemporaryDirectory(dir=".") as folder:
        args.run(args, Path(folder).resolve())


if __name__ == "__main__":
    main()
