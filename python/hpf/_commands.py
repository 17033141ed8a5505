"""Running hpf-tune and hpf-run."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import _events

BAD_INPUT, STOPPED = 2, 75
POLL_S = 0.05
KEPT_CHARACTERS = 2000  # of standard error, for a failure that has no event
# The variables that send ranks to the hosts of a batch job or of Open MPI's own list.
OTHER_HOSTS = re.compile(
    r"(SLURM|PBS|LSB|PE|PMI)_.*|PMIX_(?!MCA_|INSTALL_).*"
    r"|(OMPI|PRTE)_MCA_.*_default_(hostfile|dash_host)"
)


class Error(RuntimeError):
    """hpf.fit failed. Where a command did, the text is its own message."""


class InputError(Error, ValueError):
    """The model, the data or an option was refused."""


# Tracebacks and pickles then have the public names.
Error.__module__ = InputError.__module__ = "hpf"


@dataclass
class Outcome:
    report: dict[str, Any]
    stopped: bool
    interrupted: bool  # by Ctrl-C, which the caller raises again once it has the result


def find(program: str) -> str:
    built_here = Path(__file__).resolve().parent.parent.parent / "build" / "bin"
    folders = os.environ.get("HPF_BIN") or os.pathsep.join([*os.get_exec_path(), str(built_here)])
    path = shutil.which(program, path=folders)
    if not path:
        raise Error(
            f"cannot find {program} in {'HPF_BIN' if os.environ.get('HPF_BIN') else 'PATH'}; pip "
            "installs only the Python module, so build or install hpf's commands, and put their "
            "folder on PATH or name it in HPF_BIN"
        )
    return path


def alone_in_slurm_step() -> bool:
    """Under the shell of srun --pty, or as a step's only task, PMIx's variables make no rank.
    The tasks of a further srun inherit SLURM_PTY_PORT, but have no terminal."""
    if os.environ.get("SLURM_STEP_NUM_TASKS") == "1":
        return True
    task_input = Path(f"/proc/{os.environ.get('SLURM_TASK_PID', 0)}/fd/0")
    return "SLURM_PTY_PORT" in os.environ and (
        not os.path.exists(task_input) or os.path.realpath(task_input).startswith("/dev/pts/")
    )


def refuse_launched() -> None:
    has_rank = "PMIX_RANK" in os.environ or "PMI_RANK" in os.environ
    if "OMPI_COMM_WORLD_SIZE" in os.environ or (has_rank and not alone_in_slurm_step()):
        raise Error("start Python once, without mpirun or srun; hpf.fit launches its own ranks")


def options(**values: object) -> list[str]:
    """Each as --name=value, so that no value can be taken for an option."""
    return [
        "--" + name.replace("_", "-") + ("" if value is True else f"={value}")
        for name, value in values.items()
        if value is not None and value is not False
    ]


def given(words: Sequence[str], *names: str) -> list[str]:
    """The values of these options among a command's words, which may abbreviate them."""
    values = []
    for word, following in zip(words, [*words[1:], ""]):
        option, equals, value = word.partition("=")
        if len(option) > 2 and any(f"--{name}".startswith(option) for name in names):
            values.append(value if equals else following)
    return values


class Command:
    """A running command. Its standard error has only what others say, such as mpirun.

    `shared` is a folder that all hosts see. Without one the command stays on this host, and does
    not even show its warnings. It stops by itself if this thread dies. It keeps the file
    descriptors `held` open until it ends.
    """

    def __init__(
        self,
        program: str,
        words: Sequence[str],
        verbose: bool,
        shared: Path | None,
        held: Sequence[int] = (),
    ) -> None:
        self.program = program
        self.display = _events.Display(verbose) if shared else None
        self.error = ""  # which becomes an exception, and is not shown
        self.relayed = 0
        self.looked_s = 0.0
        command = [find(program), "--json", *words]
        environment = {
            name: value
            for name, value in os.environ.items()
            if shared or not OTHER_HOSTS.fullmatch(name)
        }
        self.scratch = tempfile.TemporaryDirectory(prefix="hpf-", dir=shared)
        self.files = Path(self.scratch.name).absolute()
        self.reader = _events.Reader(self.files / "events")
        try:
            self.process = start(command, self.files, environment, held)
        except BaseException:
            self.scratch.cleanup()
            raise

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.scratch.cleanup()

    def catch_up(self) -> None:
        for event in self.reader.new_events():
            if event["event"] == "exit":
                self.error = _events.text_of(event)
            elif self.display:
                self.display.show(event)
        if self.display and self.display.verbose:
            self.relay()

    def relay(self) -> None:
        with (self.files / "stderr").open("rb") as file:
            file.seek(self.relayed)
            said = file.read()
        self.relayed += len(said)
        if said and self.display:
            self.display.write(said.decode(errors="replace"))

    def has_ended(self) -> bool:
        """It also shows what the command has said."""
        if time.monotonic() > self.looked_s + POLL_S:
            self.looked_s = time.monotonic()
            self.catch_up()
        return self.process.poll() is not None

    def finish(self) -> Outcome:
        """Waits for its end. It can be interrupted and called again."""
        while not self.has_ended():
            time.sleep(POLL_S / 10)
        self.catch_up()
        if self.display:
            self.display.write("")
        status = self.process.returncode
        lines = (self.files / "stdout").read_bytes().splitlines()
        if status in (0, STOPPED) and lines:
            return Outcome(json.loads(lines[-1]), status == STOPPED, False)
        raise self.explain(status)

    def explain(self, status: int) -> Error:
        if self.error:
            self.relay()  # the error may refer to it
            return (InputError if status == BAD_INPUT else Error)(self.error)
        said = (self.files / "stderr").read_text(errors="replace")[-KEPT_CHARACTERS:]
        return Error(f"{self.program} ended with status {status}\n{said}".strip())


def start(
    command: Sequence[str], files: Path, environment: dict[str, str], held: Sequence[int]
) -> subprocess.Popen[bytes]:
    try:
        (files / "events").touch()
        with (files / "stdout").open("wb") as stdout, (files / "stderr").open("wb") as stderr:
            own = {"HPF_EVENTS": str(files / "events"), "HPF_CALLER": str(os.getpid())}
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=held,
                env={**environment, **own},
            )
    except OSError as error:
        raise Error(f"cannot start {command[0]}: {error.strerror}") from error


def run(
    program: str,
    words: Sequence[str],
    stop: signal.Signals,
    verbose: bool,
    shared: Path | None = None,
) -> Outcome:
    """The first Ctrl-C sends the command `stop`, and the second gives it up."""
    with contextlib.closing(Command(program, words, verbose, shared)) as command:
        try:
            return command.finish()
        except KeyboardInterrupt:
            command.process.send_signal(stop)
            with contextlib.suppress(Error):
                return replace(command.finish(), interrupted=True)
            raise


def ask(program: str, words: Sequence[str]) -> dict[str, Any]:
    """The report of a short command that is no part of the training."""
    outcome = run(program, words, signal.SIGTERM, verbose=False)
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome.report
