"""Builds the package (PEP 517 and 660) from the standard library alone, so that pip needs no index to install it."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import tarfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parent.parent
PACKAGE = HERE / "sallyport"
VERSION = re.findall(r'^__version__ = "(.+)"$', (PACKAGE / "__init__.py").read_text("utf-8"), re.MULTILINE)[0]
STEM = f"sallyport-{VERSION}"

METADATA = f"""\
Metadata-Version: 2.1
Name: sallyport
Version: {VERSION}
Summary: Run untrusted programs in Sallyport sandboxes
Classifier: Framework :: AsyncIO
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.9
Requires-Dist: cryptography>=3.4
""".encode()
WHEEL = b"Wheel-Version: 1.0\nGenerator: sallyport\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _sources() -> list[Path]:
    return [*sorted(PACKAGE.glob("*.py")), PACKAGE / "py.typed"]


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def _write_wheel(folder: str, contents: dict[str, bytes]) -> str:
    info = f"{STEM}.dist-info"
    contents = {**contents, f"{info}/METADATA": METADATA, f"{info}/WHEEL": WHEEL}
    record = "".join(_record_line(name, data) for name, data in contents.items())
    contents[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    path = Path(folder, f"{STEM}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date: the same sources give the same wheel
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path.name


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    return _write_wheel(wheel_directory, {str(path.relative_to(HERE)): path.read_bytes() for path in _sources()})


def build_editable(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    return _write_wheel(wheel_directory, {"sallyport.pth": bytes(HERE) + b"\n"})


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    paths = [TOP / "pyproject.toml", HERE / "build_backend.py", *_sources()]
    contents = {"PKG-INFO": METADATA, **{str(path.relative_to(TOP)): path.read_bytes() for path in paths}}
    path = Path(sdist_directory, f"{STEM}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for name, data in contents.items():
            entry = tarfile.TarInfo(f"{STEM}/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path.name
