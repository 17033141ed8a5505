"""An hpf-run whose ranks stay up, and take orders. executor/tasks/orders.h describes the files."""

from __future__ import annotations

import contextlib
import json
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _commands, _events

ORDERS_PER_FILE = 1000
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 5e-5, 0.05
Answer = dict[str, Any]


class Stopped(Exception):
    """A signal or the time limit has ended the run, and it has saved its values."""


class Ranks:
    """Orders are answered in turn, and any number may be waiting."""

    def __init__(
        self,
        words: Sequence[str],
        folder: Path,
        verbose: bool,
        first: Answer,
        held: Sequence[int] = (),
    ) -> None:
        self.folder = folder
        self.ordered = self.answered = 0
        self.unread: list[Answer] = []
        self.create_files(0)
        self.reader = _events.Reader(self.file("answers", 0))
        self.order("begin", **first)
        self.command = _commands.Command(
            "hpf-run", [f"--orders={folder}", *words], verbose, folder, held
        )

    def file(self, kind: str, count: int) -> Path:
        return self.folder / f"{kind}-{count // ORDERS_PER_FILE}"

    def create_files(self, count: int) -> None:
        for kind in ("orders", "answers"):
            self.file(kind, count).touch()

    def order(self, name: str, **members: object) -> None:
        if (self.ordered + 1) % ORDERS_PER_FILE == 0:
            self.create_files(self.ordered + 1)
        with self.file("orders", self.ordered).open("a") as file:
            file.write(json.dumps({"event": name, **members}) + "\n")
        self.ordered += 1

    def has_answer(self) -> bool:
        self.unread += [] if self.unread else self.reader.new_events()
        return bool(self.unread)

    def answer(self, due_s: float = 0, least_pause_s: float = 0) -> Answer:
        """Each look takes a core from the ranks, so they are rare until the answer is due."""
        due_s = due_s or time.monotonic()
        while not self.has_answer():
            if self.command.has_ended() and not self.has_answer():
                self.command.finish()
                raise Stopped
            left_s = due_s - time.monotonic()
            pause_s = SHORTEST_PAUSE_S + max(left_s / 2, -left_s / 8, least_pause_s)
            time.sleep(min(pause_s, LONGEST_PAUSE_S))
        self.answered += 1
        if self.answered % ORDERS_PER_FILE == 0:
            for kind in ("orders", "answers"):
                self.file(kind, self.answered - 1).unlink()
            self.reader = _events.Reader(self.file("answers", self.answered))
        return self.unread.pop(0)

    def ask(self, name: str, **members: object) -> Answer:
        """Only when no other answer is due."""
        self.order(name, **members)
        return self.answer()

    def stop(self) -> None:
        """After the current step. An error of the run's own gives way to the reason for this."""
        self.command.process.send_signal(signal.SIGUSR1)
        with contextlib.suppress(_commands.Error):
            self.command.finish()
