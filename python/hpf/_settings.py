"""hpf's own arguments, which follow those of Keras."""

from __future__ import annotations

import json
import os
import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Union
from weakref import WeakKeyDictionary

from ._commands import InputError, options

AnyPath = Union[str, "os.PathLike[str]"]
CALLS: WeakKeyDictionary[object, int] = WeakKeyDictionary()  # that drew a seed, for each model
JOB_VARIABLES = (
    "SLURM_JOB_ID",
    "PBS_NODEFILE",
    "LSB_MCPU_HOSTS",
    "LSB_DJOB_HOSTFILE",
    "LSB_HOSTS",
    "PE_HOSTFILE",
)


def seed_of(checkpoint: Path) -> int | None:
    """From its first record; see executor/checkpoint/file.h."""
    try:
        with checkpoint.open("rb") as file:
            file.readline(64)
            name_bytes, _, state_bytes = struct.unpack("<IIQ", file.read(16))
            file.seek(name_bytes, os.SEEK_CUR)
            return int(json.loads(file.read(min(state_bytes, checkpoint.stat().st_size)))["seed"])
    except (OSError, ValueError, KeyError, TypeError, struct.error):
        return None  # hpf-run says what is wrong with it


@dataclass
class Settings:
    partitions: int | None = None
    replicas: int | None = None
    splits: int | None = None
    strategy: str = "auto"
    database: AnyPath | None = None
    workdir: AnyPath | None = None
    tune_options: Sequence[str] = ()
    run_options: Sequence[str] = ()

    # For training alone.
    seed: int | None = None
    norm_group: int | None = None
    checkpoint: AnyPath | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        """What the commands would refuse only after the tuning, or could not make sense of."""
        if isinstance(self.tune_options, str) or isinstance(self.run_options, str):
            raise InputError('options are a list of words, such as ["--cores", "8"]')
        self.tune_options = list(map(str, self.tune_options))
        self.run_options = list(map(str, self.run_options))
        if self.resume and not self.checkpoint:
            raise InputError("resume=True needs the folder to go on from, as checkpoint")
        if self.workdir is not None and not os.path.isdir(self.workdir):
            raise InputError(f"workdir {os.fspath(self.workdir)!r} is not a folder; create it")

    def pins(self) -> list[str]:
        return options(
            norm_group=self.norm_group,
            partitions=self.partitions,
            replicas=self.replicas,
            splits=self.splits,
            strategy=self.strategy,
        )

    def checkpoints_to_resume(self) -> list[Path]:
        found = Path(self.checkpoint).glob("*.ckpt") if self.resume and self.checkpoint else ()
        return sorted(found, reverse=True)

    def choose_seed(self, model: object) -> int:
        """keras.utils.set_random_seed seeds Python's generator too. Nothing is drawn from that,
        since later layers would then start with other weights than after Keras's fit."""
        for seed in chain([self.seed], map(seed_of, self.checkpoints_to_resume())):
            if seed is not None:
                return seed
        CALLS[model] = CALLS.get(model, 0) + 1
        return hash((random.getstate()[1], CALLS[model])) % 2**30

    def scratch_parent(self) -> str | None:
        """Other hosts do not see this one's temporary folder, but do see the working folder."""
        if self.workdir is not None:
            return os.path.abspath(self.workdir)
        words = [*self.tune_options, *self.run_options]
        in_job = any(name in os.environ for name in JOB_VARIABLES)
        listed = any(
            name.endswith(("_default_hostfile", "_default_dash_host")) for name in os.environ
        )
        named = any(word.startswith("--hostfile") for word in words)
        return os.getcwd() if in_job or listed or named else None
