"""The tune_options that change the model. They are applied as it is traced, not as it is tuned."""

from __future__ import annotations

from collections.abc import Collection, Sequence

OPTIMIZER_OPTIONS = (
    *("optimizer", "lr", "lr-schedule", "warmup", "momentum", "nesterov", "weight-decay"),
    *("clip-value", "clip-norm", "global-clip-norm"),
)
MODEL_OPTIONS = ("loss", "replace", "input-shape", *OPTIMIZER_OPTIONS)


def exact_name(word: str) -> str | None:
    """Of the option that a word names or abbreviates."""
    option = word.partition("=")[0].removeprefix("--") if word.startswith("--") else None
    fitting = [name for name in MODEL_OPTIONS if option and name.startswith(option)]
    return option if option in fitting else fitting[0] if fitting else None


class StandIns:
    def __init__(self, words: Sequence[object]) -> None:
        self.options: list[tuple[str, str]] = []
        self.other_words: list[str] = []
        rest = map(str, words)
        for word in rest:
            name, value = exact_name(word), word.partition("=")[2]
            if name is None:
                self.other_words.append(word)
            else:
                self.options.append((name, "" if name == "nesterov" else value or next(rest, "")))
        pairs = (value.partition("=") for value in self.values("replace"))
        # A subclass of a model is traced like any other, so it needs none.
        self.layers = {
            name.strip(): spec
            for name, _, spec in pairs
            if spec.strip() not in ("Functional", "Sequential")
        }

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def words(self, names: Collection[str]) -> list[str]:
        """Those options and the layers' stand-ins, for hpf-tune."""
        own = [(name, value) for name, value in self.options if name in names]
        own += [("replace", f"{name}={spec}") for name, spec in self.layers.items()]
        return [f"--{name}" if name == "nesterov" else f"--{name}={value}" for name, value in own]
