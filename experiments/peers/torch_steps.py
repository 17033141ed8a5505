"""Time SGD steps of a model from models.py: torch_steps.py MODEL.json BATCH RANKS THREADS

It uses the fastest settings found: channels last, in-place ReLU, fused SGD and flushed denormals.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from timing import report, time_steps
from torch import distributed, nn


def module_for(kind: str, config: dict[str, Any], channels: int) -> nn.Module:
    if kind in ("Conv2D", "Dense"):
        size = config.get("kernel_size", 0)
        linear = (
            nn.Conv2d(channels, config["filters"], size, config["strides"], size // 2)
            if size
            else nn.Linear(channels, config["units"])
        )
        relu = config.get("activation") == "relu"
        return nn.Sequential(linear, nn.ReLU(inplace=True)) if relu else linear
    if kind == "BatchNormalization":
        return nn.BatchNorm2d(channels, eps=1e-3)
    return {
        "Add": nn.Identity(),
        "ReLU": nn.ReLU(inplace=True),
        "MaxPooling2D": nn.MaxPool2d(config.get("pool_size", 1)),
        "GlobalAveragePooling2D": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        "Flatten": nn.Flatten(),
    }[kind]


class Graph(nn.Module):
    def __init__(self, layers: list[dict[str, Any]], example: torch.Tensor) -> None:
        super().__init__()
        self.input_name = layers[0]["name"]
        self.calls: list[tuple[str, list[str]]] = []
        self.parts = nn.ModuleList()
        values = {self.input_name: example}
        for layer in layers[1:]:
            tensors = layer["inbound_nodes"][0]["args"][0]
            tensors = tensors if isinstance(tensors, list) else [tensors]
            sources = [tensor["config"]["keras_history"][0] for tensor in tensors]
            x = values[sources[0]]
            self.parts.append(module_for(layer["class_name"], layer["config"], x.shape[1]))
            self.calls.append((layer["name"], sources))
            with torch.no_grad():
                values[layer["name"]] = self.parts[-1](x)
        self.last_reader = {source: name for name, sources in self.calls for source in sources}

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        live = {self.input_name: x}
        for part, (name, sources) in zip(self.parts, self.calls, strict=True):
            terms = [live.pop(s) if self.last_reader[s] == name else live[s] for s in sources]
            x = live[name] = part(sum(terms[1:], terms[0]))
        return x


def work(
    rank: int, path: str, batch: int, ranks: int, threads: int, store: str, born: float
) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    layers = json.loads(Path(path).read_text())["config"]["layers"]
    images = torch.rand(batch // ranks, *layers[0]["config"]["batch_shape"][1:]).permute(0, 3, 1, 2)
    labels = torch.randint(10, (batch // ranks,))
    model = Graph(layers, images[:1]).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=True)
    if ranks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[rank::ranks])
        distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    times = time_steps(step, born)
    if rank == 0:
        report(times, batch, ranks)
    if ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    size, world, team = map(int, sys.argv[2:])
    with tempfile.TemporaryDirectory() as folder:
        launched = float(os.environ.get("LAUNCHED_AT", time.time()))
        arguments = (sys.argv[1], size, world, team, f"{folder}/store", launched)
        if world > 1:
            torch.multiprocessing.spawn(work, arguments, nprocs=world)
        else:
            work(0, *arguments)
