"""Packs the module for pip (PEP 517 and 660), which calls this from the project's root.

pip would have to download any other backend first, and a cluster's nodes often reach no index.
"""

from __future__ import annotations

import base64
import hashlib
import io
import re
import tarfile
import zipfile
from pathlib import Path

SOURCE = Path("python")


def setting(path: Path, key: str) -> str:
    """From the line `key = "value"`. Python 3.9 has no TOML parser."""
    return str(re.findall(rf'^{key} = "(.*)"$', path.read_text("utf-8"), re.MULTILINE)[0])


VERSION = setting(SOURCE / "hpf/__init__.py", "__version__")
RELEASE = f"hpf-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.2
Name: hpf
Version: {VERSION}
Summary: {setting(Path("pyproject.toml"), "description")}
Requires-Python: {setting(Path("pyproject.toml"), "requires-python")}
License: MIT
""".encode()
WHEEL = b"Wheel-Version: 1.0\nGenerator: hpf\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def module_files() -> list[Path]:
    return sorted([*SOURCE.glob("hpf/**/*.py"), SOURCE / "hpf/py.typed"])


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}\n"


def write_wheel(folder: str, contents: dict[str, bytes]) -> str:
    info = f"{RELEASE}.dist-info"
    files = {
        **contents,
        f"{info}/LICENSE": Path("LICENSE").read_bytes(),
        f"{info}/METADATA": METADATA,
        f"{info}/WHEEL": WHEEL,
    }
    record = "".join(record_line(name, data) for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    path = Path(folder, f"{RELEASE}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    contents = {str(path.relative_to(SOURCE)): path.read_bytes() for path in module_files()}
    return write_wheel(wheel_directory, contents)


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return write_wheel(wheel_directory, {"hpf.pth": bytes(SOURCE.resolve()) + b"\n"})


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    path = Path(sdist_directory, f"{RELEASE}.tar.gz")
    files = [Path("LICENSE"), Path("pyproject.toml"), SOURCE / "build_backend.py", *module_files()]
    with tarfile.open(path, "w:gz") as archive:
        for file in files:
            archive.add(file, f"{RELEASE}/{file}")
        entry = tarfile.TarInfo(f"{RELEASE}/PKG-INFO")
        entry.size = len(METADATA)
        archive.addfile(entry, io.BytesIO(METADATA))
    return path.name
