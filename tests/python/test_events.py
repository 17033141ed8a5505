"""Reading the commands' events, and the codes of their errors."""

import re
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))

from hpf import _advice, _events  # noqa: E402


class Events(unittest.TestCase):
    def test_half_a_line_waits_and_a_cut_off_one_is_left_out(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "events"
            reader = _events.Reader(path)
            names = []
            for piece in ('{"event":"a"}\n{"eve', 'nt":"b"}\n{"event":"c', '\n{"event":"d"}\n', ""):
                with path.open("a") as file:
                    file.write(piece)
                names.append([event["event"] for event in reader.new_events()])
        self.assertEqual(names, [["a"], ["b"], ["d"], []])

    def test_a_message_may_be_bytes(self):
        event = {"message": list(b"\xffa is at step 3"), "code": "past_the_end"}
        expected = "\ufffda is at step 3; epochs is a total, so raise it"
        self.assertEqual(_events.text_of(event), expected)


class Codes(unittest.TestCase):
    def test_the_libraries_the_commands_and_python_agree(self):
        advised = set(re.findall(r'\{"(\w+)",', (ROOT / "cli/advice.c").read_text()))
        folders = [path for path in ROOT.iterdir() if path.name not in ("build", "deps", "tests")]
        files = [path for folder in folders for path in folder.glob("**/*.c")]
        code = "".join(path.read_text() for path in files if path.name != "advice.c")
        given = set(re.findall(r'_coded\(\s*&?\w+,\s*(?:STATUS_\w+,\s*)?"(\w+)",', code))
        self.assertIn("has_checkpoints", given)
        self.assertLessEqual(given, advised)
        code += "".join(path.read_text() for path in ROOT.glob("plots/**/*.sql"))
        self.assertLessEqual(advised, set(re.findall(r"""["'](\w+)["']""", code)))
        self.assertLessEqual(set(_advice.ADVICE), advised)


if __name__ == "__main__":
    unittest.main()
