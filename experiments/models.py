#!/usr/bin/env python3
"""Write benchmark models as Keras 3 JSON, without needing Keras: models.py FOLDER [NAME...]

The ResNets and VGG-16 are the CIFAR-sized networks of the HyPar-Flow paper.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from network import Network


def resnet_v1(depth: int, *shape: int) -> Network:
    net = Network(f"resnet{depth}_v1")
    x = net.norm_relu(net.conv(net.input(*shape), 16))
    blocks = (depth - 2) // 6
    for i in range(3 * blocks):
        width = 16 << i // blocks
        stride = 2 if i and i % blocks == 0 else 1
        y = net.conv(net.norm_relu(net.conv(x, width, stride=stride)), width)
        shortcut = net.conv(x, width, 1, stride) if stride > 1 else x
        x = net.add("ReLU", net.add("Add", shortcut, net.norm(y)))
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


def resnet50() -> Network:
    net = Network("resnet50")
    conv = partial(net.conv, use_bias=False)
    x = net.norm_relu(conv(net.input(224, 224, 3), 64, 7, 2))
    x = net.add("MaxPooling2D", x, pool_size=3, strides=2, padding="same")
    for stage, blocks in enumerate([3, 4, 6, 3]):
        narrow, wide = 64 << stage, 256 << stage
        for stride in [2 if stage else 1] + [1] * (blocks - 1):
            y = net.norm_relu(conv(x, narrow, 1, stride))
            y = net.norm(conv(net.norm_relu(conv(y, narrow)), wide, 1))
            if net.shapes[x] != net.shapes[y]:
                x = net.norm(conv(x, wide, 1, stride))
            x = net.add("ReLU", net.add("Add", y, x))
    return net.classify(net.add("GlobalAveragePooling2D", x)).compile("SGD")


def mobilenet_v2() -> Network:
    net = Network("mobilenet_v2")
    conv = partial(net.conv, use_bias=False)
    norm_relu6 = partial(net.norm_relu, max_value=6)
    x = norm_relu6(conv(net.input(224, 224, 3), 32, 3, 2))
    for width in [16] + [24] * 2 + [32] * 3 + [64] * 4 + [96] * 3 + [160] * 3 + [320]:
        before = net.shapes[x][-1]
        stride = 2 if width != before and width in (24, 32, 64, 160) else 1
        y = norm_relu6(conv(x, 6 * before, 1)) if width > 16 else x
        window = {"kernel_size": 3, "strides": stride, "padding": "same"}
        y = norm_relu6(net.add("DepthwiseConv2D", y, use_bias=False, **window))
        y = net.norm(conv(y, width, 1))
        x = net.add("Add", x, y) if width == before else y
    x = norm_relu6(conv(x, 1280, 1))
    return net.classify(net.add("GlobalAveragePooling2D", x)).compile("SGD")


def unet() -> Network:
    net = Network("unet")
    conv = partial(net.conv, activation="relu")

    def level(x: str, width: int) -> str:
        x = conv(conv(x, width), width)
        if width == 256:
            return x
        below = level(net.add("MaxPooling2D", x, pool_size=2), 2 * width)
        y = net.add("Conv2DTranspose", below, filters=width, kernel_size=2, strides=2)
        return conv(conv(net.add("Concatenate", y, x), width), width)

    x = level(net.input(256, 256, 3), 32)
    return net.classify(net.add("GlobalAveragePooling2D", x)).compile("Adam")


def embed(net: Network, tokens: int) -> str:
    return net.add("Embedding", net.input(tokens, dtype="int32"), input_dim=8000, output_dim=256)


def transformer() -> Network:
    net = Network("transformer")
    x = embed(net, 128)
    for _ in range(4):
        y = net.add("MultiHeadAttention", x, x, num_heads=4, key_dim=64)
        x = net.add("LayerNormalization", net.add("Add", x, y))
        y = net.add("Dense", net.add("Dense", x, units=1024, activation="gelu"), units=256)
        x = net.add("LayerNormalization", net.add("Add", x, y))
    return net.classify(net.add("GlobalAveragePooling1D", x)).compile("Adam")


def lstm() -> Network:
    net = Network("lstm")
    x = net.add("LSTM", embed(net, 64), units=256, return_sequences=True)
    return net.classify(net.add("LSTM", x, units=256, return_sequences=False)).compile("Adam")


def mlp() -> Network:
    net = Network("mlp")
    return net.classify(net.dense(net.input(1024), 2048, 2048, 2048)).compile("Adam")


def shrink_cube(net: Network, widths: list[int], size: int, padding: str) -> str:
    x = net.input(128, 128, 128, 4)
    for width in widths:
        x = net.add("LeakyReLU", net.conv(x, width, size, padding=padding))
        x = net.add("MaxPooling3D", x, pool_size=2)
    return x


def estimate_parameters(net: Network, x: str) -> Network:
    for width in (128, 64):
        x = net.add("LeakyReLU", net.add("Dense", x, units=width))
    net.add("Rescaling", net.add("Dense", x, units=4, activation="tanh"), scale=1.2)
    return net.compile("SGD", "mse")


def cosmoflow() -> Network:
    net = Network("cosmoflow")
    return estimate_parameters(net, net.add("Flatten", shrink_cube(net, [16] * 5, 2, "valid")))


def volume() -> Network:
    """CosmoFlow's wider kin."""
    net = Network("volume")
    x = shrink_cube(net, [32, 64, 128, 256, 256], 3, "same")
    return estimate_parameters(net, net.add("GlobalAveragePooling3D", x))


def wide_mlp() -> Network:
    net = Network("wide_mlp")
    return net.classify(net.dense(net.input(4096), 8192, 8192))


MODELS: dict[str, Callable[[], Network]] = {
    "resnet20_fashion": lambda: resnet_v1(20, 28, 28, 1),
    "resnet110_v1": lambda: resnet_v1(110, 32, 32, 3),
    "resnet164_v2": lambda: resnet_v2(164),
    "resnet1001_v2": lambda: resnet_v2(1001),
    "resnet5006_v2": lambda: resnet_v2(5006),
    "vgg16": vgg16,
    "densenet": densenet,
    "wide_cnn": wide_cnn,
    "resnet50": resnet50,
    "mobilenet_v2": mobilenet_v2,
    "unet": unet,
    "transformer": transformer,
    "lstm": lstm,
    "mlp": mlp,
    "cosmoflow": cosmoflow,
    "volume": volume,
    "wide_mlp": wide_mlp,
}
# The models of bench.py.
BATCHES = {
    "resnet110_v1": 128,
    "vgg16": 128,
    "resnet1001_v2": 32,
    "unet": 4,
    "mobilenet_v2": 32,
    "resnet50": 32,
    "transformer": 32,
    "mlp": 256,
    "lstm": 64,
    "cosmoflow": 8,
    "volume": 2,
}


def batch_of(model: Path) -> int:
    return BATCHES.get(model.stem, 128)


def write(name: str, folder: Path) -> Path:
    """The file of a model in MODELS. Any other name is taken to be a file already."""
    if name not in MODELS:
        return Path(name).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.json"
    path.write_text(MODELS[name]().to_json())
    return path


def each(names: list[str]) -> Iterator[tuple[Path, Path]]:
    """Each model's file, and a place for its database, in a folder that all hosts can see."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for i, name in enumerate(names):
            yield write(name, Path(folder)), Path(folder, f"{i}.db")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
        sys.exit(f"{__doc__}\nNames: {', '.join(MODELS)}")
    for model in sys.argv[2:] or MODELS:
        print(write(model, Path(sys.argv[1])))
