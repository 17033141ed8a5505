"""A model from models.py, as the peers read it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Layer:
    name: str
    kind: str
    config: dict[str, Any]
    sources: list[str]
    shape: list[int]  # of a sample of its first input


def read_layer(layer: dict[str, Any]) -> Layer:
    arguments = layer["inbound_nodes"][0]["args"]
    tensors = arguments[0] if isinstance(arguments[0], list) else arguments
    sources = [tensor["config"]["keras_history"][0] for tensor in tensors]
    shape = tensors[0]["config"]["shape"][1:]
    return Layer(layer["name"], layer["class_name"], layer["config"], sources, shape)


class Description:
    def __init__(self, path: str) -> None:
        model = json.loads(Path(path).read_text())
        self.layers = [read_layer(layer) for layer in model["config"]["layers"][1:]]
        self.input_name = self.layers[0].sources[0]
        self.input_shape = self.layers[0].shape
        self.vocabulary = self.layers[0].config.get("input_dim", 0)  # 0 unless it takes tokens
        self.outputs = [layer.config["units"] for layer in self.layers if layer.kind == "Dense"][-1]
        compiled = model.get("compile_config", {})
        self.uses_adam = compiled.get("optimizer", {}).get("class_name") == "Adam"
        self.regresses = compiled.get("loss") == "mse"

    def build_in(self, keras: Any) -> Any:
        dtype = "int32" if self.vocabulary else "float32"
        values = {self.input_name: keras.Input(self.input_shape, dtype=dtype)}
        for layer in self.layers:
            inputs = [values[source] for source in layer.sources]
            call = getattr(keras.layers, layer.kind)(**layer.config)
            takes_list = layer.kind in ("Add", "Concatenate")
            values[layer.name] = call(inputs) if takes_list else call(*inputs)
        return keras.Model(values[self.input_name], values[self.layers[-1].name])
