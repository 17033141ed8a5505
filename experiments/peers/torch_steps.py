"""Time a model from models.py with PyTorch: torch_steps.py MODEL BATCH PRECISION RANKS THREADS

It uses the fastest settings found: channels last, in-place activations, one product for attention's
three projections, fused optimizers and flushed denormals.
"""

import os
import sys
import tempfile
from collections.abc import Callable

import torch
from description import Description, Layer
from timing import report, time_steps
from torch import Tensor, distributed, nn
from torch.nn import functional

Part = Callable[..., Tensor]


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, _: Tensor) -> Tensor:
        samples, steps, width = x.shape
        projected = self.projections(x).view(samples, steps, 3, self.heads, -1)
        mixed = functional.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4))
        return self.output(mixed.transpose(1, 2).reshape(samples, steps, width))


class Recurrence(nn.Module):
    def __init__(self, width: int, units: int, return_sequences: bool) -> None:
        super().__init__()
        self.cells = nn.LSTM(width, units, batch_first=True)
        self.return_sequences = return_sequences

    def forward(self, x: Tensor) -> Tensor:
        states = self.cells(x)[0]
        return states if self.return_sequences else states[:, -1]


def windowed_part(layer: Layer) -> nn.Module:
    config, channels, axes = layer.config, layer.shape[-1], len(layer.shape) - 1
    size = config.get("kernel_size") or config["pool_size"]
    window = (
        size,
        config.get("strides", size),
        (size - 1) // 2 * (config.get("padding") == "same"),
    )
    if layer.kind.startswith("MaxPooling"):
        return getattr(nn, f"MaxPool{axes}d")(*window)
    family = "ConvTranspose" if layer.kind.endswith("Transpose") else "Conv"
    return getattr(nn, f"{family}{axes}d")(
        channels,
        config.get("filters", channels),
        *window,
        groups=1 if "filters" in config else channels,
        bias=config.get("use_bias", True),
    )


def part_for(layer: Layer) -> Part:
    config, width = layer.config, layer.shape[-1]
    makers: dict[str, Callable[[], Part]] = {
        "Add": lambda: torch.add,
        "BatchNormalization": lambda: nn.BatchNorm2d(width, eps=1e-3),
        "Concatenate": lambda: lambda *parts: torch.cat(parts, 1),
        "Dense": lambda: nn.Linear(width, config["units"]),
        "Embedding": lambda: nn.Embedding(config["input_dim"], config["output_dim"]),
        "Flatten": nn.Flatten,
        "GlobalAveragePooling1D": lambda: lambda x: x.mean(1),
        "GlobalAveragePooling2D": lambda: lambda x: x.mean((2, 3)),
        "GlobalAveragePooling3D": lambda: lambda x: x.mean((2, 3, 4)),
        "LayerNormalization": lambda: nn.LayerNorm(width, eps=1e-3),
        "LeakyReLU": lambda: nn.LeakyReLU(0.3, inplace=True),
        "LSTM": lambda: Recurrence(width, **config),
        "MultiHeadAttention": lambda: SelfAttention(width, config["num_heads"]),
        "ReLU": lambda: (nn.ReLU6 if "max_value" in config else nn.ReLU)(inplace=True),
        "Rescaling": lambda: lambda x: x * config["scale"],
    }
    part = makers[layer.kind]() if layer.kind in makers else windowed_part(layer)
    # The loss applies a softmax.
    activations = {"relu": nn.ReLU(inplace=True), "gelu": nn.GELU(), "tanh": nn.Tanh()}
    activation = activations.get(config.get("activation", ""))
    joined: Part = nn.Sequential(part, activation) if activation else part
    return joined


class Graph(nn.Module):
    def __init__(self, description: Description) -> None:
        super().__init__()
        self.input_name = description.input_name
        self.calls = [(layer, part_for(layer)) for layer in description.layers]
        self.parts = nn.ModuleList(part for _, part in self.calls if isinstance(part, nn.Module))
        self.last_reader = {x: layer.name for layer in description.layers for x in layer.sources}

    def forward(self, x: Tensor) -> Tensor:
        live = {self.input_name: x}
        for layer, part in self.calls:
            x = live[layer.name] = part(*(live[source] for source in layer.sources))
            for source in layer.sources:
                if self.last_reader[source] == layer.name:
                    live.pop(source, None)
        return x


def draw_batch(description: Description, samples: int) -> tuple[Tensor, Tensor]:
    shape = (samples, *description.input_shape)
    vocabulary = description.vocabulary
    x = torch.randint(vocabulary, shape) if vocabulary else torch.rand(shape).movedim(-1, 1)
    if description.regresses:
        return x, torch.rand(samples, description.outputs)
    return x, torch.randint(description.outputs, (samples,))


def work(
    rank: int, path: str, batch: int, precision: str, ranks: int, threads: int, store: str
) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    description = Description(path)
    x, y = draw_batch(description, batch // ranks)
    layout = torch.channels_last_3d if x.dim() == 5 else torch.channels_last
    model = Graph(description).to(memory_format=layout)
    optimizer = (
        torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
        if description.uses_adam
        else torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=True)
    )
    measure = functional.mse_loss if description.regresses else functional.cross_entropy
    if ranks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[rank::ranks])
        distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            loss = measure(model(x), y)
        loss.backward()
        optimizer.step()

    times = time_steps(step)
    if rank == 0:
        report(times, batch, ranks)
    if ranks > 1:
        distributed.barrier()
        os._exit(0)  # Gloo may abort while it is taken down.


if __name__ == "__main__":
    world, team = map(int, sys.argv[4:])
    with tempfile.TemporaryDirectory() as folder:
        arguments = (sys.argv[1], int(sys.argv[2]), sys.argv[3], world, team, f"{folder}/store")
        if world > 1:
            torch.multiprocessing.spawn(work, arguments, nprocs=world)
        else:
            work(0, *arguments)
