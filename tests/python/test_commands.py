"""How the module reads options and starts the commands."""

import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))

from hpf import _commands  # noqa: E402


class Words(unittest.TestCase):
    def test_options_are_found_in_every_spelling(self):
        words = ["--replace", "a=b", "--repla=c=d", "--replicas=2", "--lr-schedule", "x", "--"]
        self.assertEqual(_commands.given(words, "replace"), ["a=b", "c=d"])
        self.assertEqual(_commands.given(words, "lr"), [])

    def test_a_shell_or_a_lone_task_of_srun_is_no_rank(self):
        task = {"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "4"}
        for alone in ({"SLURM_PTY_PORT": "5000"}, {"SLURM_STEP_NUM_TASKS": "1"}):
            with mock.patch.dict(os.environ, {**task, **alone}, clear=True):
                _commands.refuse_launched()
        with mock.patch.dict(os.environ, task, clear=True), self.assertRaises(_commands.Error):
            _commands.refuse_launched()

    def test_the_checks_commands_know_of_no_other_hosts(self):
        job = {"SLURM_JOB_ID": "1", "OMPI_MCA_orte_default_hostfile": "hosts", "KEPT": "1"}
        job["PMIX_RANK"] = "0"
        with (
            mock.patch.dict(os.environ, job),
            mock.patch("subprocess.Popen", side_effect=OSError) as start,
            self.assertRaises(_commands.Error),
        ):
            _commands.ask("hpf-run", [])
        self.assertEqual(job.keys() & start.call_args.kwargs["env"].keys(), {"KEPT"})

    def test_a_command_that_cannot_start_leaves_no_folder(self):
        left = None
        with (
            tempfile.TemporaryDirectory() as shared,
            mock.patch("subprocess.Popen", side_effect=OSError),
        ):
            try:
                _commands.Command("hpf-run", [], False, Path(shared))
            except _commands.Error:  # whose traceback keeps the collector from tidying up
                left = os.listdir(shared)
        self.assertEqual(left, [])
