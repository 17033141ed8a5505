"""Removes the user's data from a temporary folder, if Python is killed before it can."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

# It outlasts the signals that end a batch job. What the training has reached stays.
SCRIPT = """trap '' HUP INT TERM USR1 USR2 XCPU
read -r _
cd "$1" && find . -type f ! -path './*.checkpoints/*' ! -name stopped.hpf -delete && cd /
find "$1" -type d -empty -delete
"""
PIPES: set[int] = set()


def close_pipes() -> None:
    """In a forked worker, which may outlive its parent."""
    while PIPES:
        os.close(PIPES.pop())


os.register_at_fork(after_in_child=close_pipes)


class Sweeper:
    """A shell that waits until no process has `pipe` open."""

    def __init__(self, folder: Path) -> None:
        end, self.pipe = os.pipe()
        PIPES.add(self.pipe)
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", SCRIPT, "hpf-sweeper", folder.absolute()],
            stdin=end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        os.close(end)

    def dismiss(self) -> None:
        self.process.kill()
        self.process.wait()
        PIPES.remove(self.pipe)
        os.close(self.pipe)
