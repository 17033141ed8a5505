"""What hpf.fit returns."""

from __future__ import annotations

import math
from typing import Any

from ._metrics import number

Row = dict[str, Any]
SPLITS = {"": "train", "val_": "validation", "test_": "test"}  # by the prefix of their logs
MEASURES = ("loss", "accuracy")


def column(split: str, measure: str) -> str:
    """Of an epoch in hpf-run's report."""
    return measure if split == "train" else f"{split}_{measure}"


COLUMNS = {
    column(split, name): prefix + name for prefix, split in SPLITS.items() for name in MEASURES
}


class Logged(dict[str, list[Any]]):
    """Keras's keys. A classifier's accuracy can be looked up even if it was not compiled in."""

    spare: dict[str, list[float]]

    def __missing__(self, key: str) -> list[float]:
        return self.spare[key]


class History(Logged):
    """A list for each of Keras's logs, with a value for each epoch.

    `history`, `epoch`, `params` and `model` are as in Keras's History. `plan` and `run` are the
    commands' reports, and `stopped` tells of a time limit.
    """

    epoch: list[int]
    params: dict[str, Any]
    model: Any = None
    plan: dict[str, Any]
    run: dict[str, Any]
    stopped: bool

    @property
    def history(self) -> dict[str, list[Any]]:
        logged = Logged(self)
        logged.spare = self.spare
        return logged

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"}


History.__module__ = "hpf"  # for pickles


def combine(rows: list[Row], resumed: list[Row], logged: dict[str, list[Any]]) -> History:
    """`rows` are all the epochs. Those of a checkpoint have the values `resumed`, unless it is too
    old for that, and the others have those that Keras `logged`."""
    history = History()
    history.spare = {}
    for name, key in COLUMNS.items():
        if any(row[name] is not None for row in rows):
            history.spare[key] = [number(row[name]) for row in rows]
    prefixes = {split: prefix for prefix, split in SPLITS.items()}
    for each in resumed:
        history.setdefault(prefixes[each["split"]] + each["name"], []).append(number(each["value"]))
    earlier = sum("values" not in row for row in rows)
    if earlier and not resumed:
        keys = logged or history.spare
        history.update(
            {key: history.spare.get(key, [math.nan] * earlier)[:earlier] for key in keys}
        )
    for key, values in logged.items():
        history.setdefault(key, []).extend(values)
    return history
