"""The wheel that pip installs."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def bare_python(code, argument, folder):
    """With the standard library alone."""
    command = [sys.executable, "-B", "-I", "-S", "-c", f"import sys; {code}", argument]
    return subprocess.check_output(command, cwd=folder, text=True).split()


class Package(unittest.TestCase):
    def test_it_is_built_and_imported_without_other_packages(self):
        build = (
            "sys.path.append('python'); import build_backend; "
            "print(build_backend.build_wheel(sys.argv[1]))"
        )
        use = (
            "sys.path.append(sys.argv[1]); import hpf, importlib.metadata as about; "
            "print(hpf.__version__, about.version('hpf'), about.requires('hpf'))"
        )
        with tempfile.TemporaryDirectory() as folder:
            (wheel,) = bare_python(build, folder, ROOT)
            own, declared, requires = bare_python(use, wheel, folder)
        self.assertEqual((declared, requires), (own, "None"))
        self.assertEqual(wheel, f"hpf-{own}-py3-none-any.whl")
