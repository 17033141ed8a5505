#!/usr/bin/env python3
"""Write benchmark models as Keras 3 JSON, without needing Keras: models.py FOLDER [NAME...]

The ResNets and VGG-16 are the CIFAR-sized networks of the HyPar-Flow paper.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Network:
    """Layers in order. A tensor is the name of the layer that gives it."""

    name: str
    layers: list[dict[str, Any]] = field(default_factory=list)

    def add(self, kind: str, *inputs: str, **config: Any) -> str:
        name = f"{kind.lower()}_{len(self.layers)}"
        tensors = [
            {"class_name": "__keras_tensor__", "config": {"keras_history": [source, 0, 0]}}
            for source in inputs
        ]
        calls = [{"args": [tensors[0] if len(tensors) == 1 else tensors]}] if inputs else []
        self.layers.append(
            {"class_name": kind, "name": name, "config": config, "inbound_nodes": calls}
        )
        return name

    def input(self, *shape: int) -> str:
        return self.add("InputLayer", batch_shape=[None, *shape])

    def conv(self, x: str, filters: int, size: int = 3, stride: int = 1, **more: Any) -> str:
        window = {"kernel_size": size, "strides": stride, "padding": "same"}
        return self.add(
            "Conv2D", x, filters=filters, kernel_initializer="HeNormal", **window, **more
        )

    def norm_relu(self, x: str) -> str:
        return self.add("ReLU", self.add("BatchNormalization", x))

    def dense(self, x: str, *widths: int) -> str:
        for width in widths:
            x = self.add("Dense", x, units=width, activation="relu")
        return x

    def classify(self, x: str) -> "Network":
        self.add("Dense", x, units=10, activation="softmax")
        return self

    def to_json(self) -> str:
        config = {
            "name": self.name,
            "layers": self.layers,
            "input_layers": [self.layers[0]["name"], 0, 0],
            "output_layers": [self.layers[-1]["name"], 0, 0],
        }
        return json.dumps({"class_name": "Functional", "config": config})


def resnet_v1(depth: int, *shape: int) -> Network:
    net = Network(f"resnet{depth}_v1")
    x = net.norm_relu(net.conv(net.input(*shape), 16))
    blocks = (depth - 2) // 6
    for i in range(3 * blocks):
        width = 16 << i // blocks
        stride = 2 if i and i % blocks == 0 else 1
        y = net.conv(net.norm_relu(net.conv(x, width, stride=stride)), width)
        shortcut = net.conv(x, width, 1, stride) if stride > 1 else x
        x = net.add("ReLU", net.add("Add", shortcut, net.add("BatchNormalization", y)))
    return net.classify(net.add("GlobalAveragePooling2D", x))


def resnet_v2(depth: int) -> Network:
    net = Network(f"resnet{depth}_v2")
    x = net.norm_relu(net.conv(net.input(32, 32, 3), 16))
    blocks = (depth - 2) // 9
    for i in range(3 * blocks):
        narrow, wide = (16, 64, 128)[i // blocks], 64 << i // blocks
        stride = 2 if i and i % blocks == 0 else 1
        y = net.conv(net.norm_relu(x) if i else x, narrow, 1, stride)
        y = net.conv(net.norm_relu(net.conv(net.norm_relu(y), narrow)), wide, 1)
        x = net.add("Add", x if i % blocks else net.conv(x, wide, 1, stride), y)
    return net.classify(net.add("GlobalAveragePooling2D", net.norm_relu(x)))


def vgg16() -> Network:
    net = Network("vgg16")
    x = net.input(32, 32, 3)
    for widths in ([64] * 2, [128] * 2, [256] * 3, [512] * 3, [512] * 3):
        for width in widths:
            x = net.conv(x, width, activation="relu")
        x = net.add("MaxPooling2D", x, pool_size=2)
    return net.classify(net.dense(net.add("Flatten", x), 4096, 4096))


def densenet() -> Network:
    """Concatenations, with channel counts that do not all fill a vector."""
    net = Network("densenet")
    x = net.conv(net.input(32, 32, 3), 24)
    for width in (48, 60, 72):
        for _ in range(5):
            x = net.add("Concatenate", x, net.conv(net.norm_relu(x), 12))
        x = net.add("AveragePooling2D", net.conv(net.norm_relu(x), width, 1), pool_size=2)
    return net.classify(net.add("GlobalAveragePooling2D", x))


def wide_cnn() -> Network:
    """Large windows on larger images, and dropout."""
    net = Network("wide_cnn")
    x = net.input(48, 48, 3)
    for width, size in ((32, 7), (48, 5), (96, 5)):
        x = net.add("MaxPooling2D", net.conv(x, width, size, activation="relu"), pool_size=2)
    return net.classify(net.add("Dropout", net.dense(net.add("Flatten", x), 512), rate=0.4))


def mlp() -> Network:
    net = Network("mlp")
    return net.classify(net.dense(net.input(784), *[1024] * 8))


MODELS: dict[str, Callable[[], Network]] = {
    "resnet20_fashion": lambda: resnet_v1(20, 28, 28, 1),
    "resnet110_v1": lambda: resnet_v1(110, 32, 32, 3),
    "resnet164_v2": lambda: resnet_v2(164),
    "resnet1001_v2": lambda: resnet_v2(1001),
    "resnet5006_v2": lambda: resnet_v2(5006),
    "vgg16": vgg16,
    "densenet": densenet,
    "wide_cnn": wide_cnn,
    "mlp": mlp,
}


def write(name: str, folder: Path) -> Path:
    """The file of a model in MODELS. Any other name is taken to be a file already."""
    if name not in MODELS:
        return Path(name).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.json"
    path.write_text(MODELS[name]().to_json())
    return path


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
        sys.exit(f"{__doc__}\nNames: {', '.join(MODELS)}")
    for model in sys.argv[2:] or MODELS:
        print(write(model, Path(sys.argv[1])))
