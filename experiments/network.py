"""Builds a model as Keras 3 JSON, without needing Keras, and counts its arithmetic."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

Config = dict[str, Any]
Shape = tuple[int, ...]


def sides_after(kind: str, config: Config, sides: Shape) -> Shape:
    size = config.get("kernel_size") or config["pool_size"]
    stride: int = config.get("strides") or size
    if kind == "Conv2DTranspose":
        return tuple(side * stride for side in sides)
    margin = 0 if config.get("padding") == "same" else size - 1
    return tuple(math.ceil((side - margin) / stride) for side in sides)


def shape_after(kind: str, config: Config, inputs: list[Shape]) -> Shape:
    """Of one sample."""
    if kind == "InputLayer":
        return tuple(config["batch_shape"][1:])
    x = inputs[0]
    if "kernel_size" in config or "pool_size" in config:
        return (*sides_after(kind, config, x[:-1]), config.get("filters", x[-1]))
    if kind == "LSTM" and not config["return_sequences"]:
        return (config["units"],)
    if "units" in config:
        return (*x[:-1], config["units"])
    if kind == "Embedding":
        return (*x, config["output_dim"])
    if kind == "Concatenate":
        return (*x[:-1], sum(shape[-1] for shape in inputs))
    if kind == "Flatten":
        return (math.prod(x),)
    return x[-1:] if kind.startswith("Global") else x


def multiplications(kind: str, config: Config, x: Shape, y: Shape) -> int:
    """Of a sample's forward pass, by the direct method."""
    taps: int = config.get("kernel_size", 1) ** (len(x) - 1)
    counts = {
        "Dense": math.prod(y) * x[-1],
        "Conv2D": math.prod(y) * x[-1] * taps,
        "Conv3D": math.prod(y) * x[-1] * taps,
        "Conv2DTranspose": math.prod(x) * y[-1] * taps,
        "DepthwiseConv2D": math.prod(y) * taps,
        "LSTM": x[0] * 4 * y[-1] * (x[-1] + y[-1]),
        "MultiHeadAttention": math.prod(x) * (4 * x[-1] + 2 * x[0]),
    }
    return counts.get(kind, 0)


@dataclass
class Network:
    """Layers in order. A tensor is the name of the layer that gives it."""

    name: str
    layers: list[Config] = field(default_factory=list)
    shapes: dict[str, Shape] = field(default_factory=dict)
    compile_config: Config = field(default_factory=dict)
    flops: int = 0  # of training on one sample

    def add(self, kind: str, *inputs: str, **config: Any) -> str:
        name = f"{kind.lower()}_{len(self.layers)}"
        tensors = [
            {
                "class_name": "__keras_tensor__",
                "config": {"shape": [None, *self.shapes[x]], "keras_history": [x, 0, 0]},
            }
            for x in inputs
        ]
        takes_list = kind in ("Add", "Concatenate")
        calls = [{"args": [tensors] if takes_list else tensors}] if inputs else []
        self.layers.append(
            {"class_name": kind, "name": name, "config": config, "inbound_nodes": calls}
        )
        y = self.shapes[name] = shape_after(kind, config, [self.shapes[x] for x in inputs])
        if inputs:
            passes = 2 if inputs[0] == self.layers[0]["name"] else 3
            self.flops += 2 * passes * multiplications(kind, config, self.shapes[inputs[0]], y)
        return name

    def input(self, *shape: int, **config: Any) -> str:
        return self.add("InputLayer", batch_shape=[None, *shape], **config)

    def conv(self, x: str, filters: int, size: int = 3, stride: int = 1, **more: Any) -> str:
        config = {"kernel_size": size, "strides": stride, "padding": "same"} | more
        kind = f"Conv{len(self.shapes[x]) - 1}D"
        return self.add(kind, x, filters=filters, kernel_initializer="HeNormal", **config)

    def norm(self, x: str) -> str:
        return self.add("BatchNormalization", x)

    def norm_relu(self, x: str, **config: Any) -> str:
        return self.add("ReLU", self.norm(x), **config)

    def dense(self, x: str, *widths: int) -> str:
        for width in widths:
            x = self.add("Dense", x, units=width, activation="relu")
        return x

    def classify(self, x: str) -> "Network":
        self.add("Dense", x, units=10, activation="softmax")
        return self

    def compile(self, optimizer: str, loss: str = "sparse_categorical_crossentropy") -> "Network":
        """With "Adam", or "SGD" with momentum. Without this, hpf takes the second."""
        config = {"learning_rate": 1e-4} | ({"momentum": 0.9} if optimizer == "SGD" else {})
        self.compile_config = {
            "optimizer": {"class_name": optimizer, "config": config},
            "loss": loss,
        }
        return self

    def to_json(self) -> str:
        config = {
            "name": self.name,
            "layers": self.layers,
            "input_layers": [self.layers[0]["name"], 0, 0],
            "output_layers": [self.layers[-1]["name"], 0, 0],
        }
        compiled = {"compile_config": self.compile_config} if self.compile_config else {}
        return json.dumps({"class_name": "Functional", "config": config} | compiled)
