"""Finds the programs under test, runs the command line, and compiles probes.

SALLYPORT_BUILD names a build folder, an install prefix or its bin/ (default: build/). SALLYPORT_DAEMON names another
sallyportd, the sanitized one for instance, to be used with that folder's launcher and command line.
SALLYPORT_TEST_LANDLOCK_ABI replaces them with test builds that see no later Landlock ABI than that.
"""

import dataclasses
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from .host import REPOSITORY, as_user, session_folder
from .waiting import patience

BUILD = Path(os.environ.get("SALLYPORT_BUILD") or REPOSITORY / "build").resolve()
TEST_PROGRAMS = BUILD / "tests/sabotage"
LANDLOCK_CAP = int(os.environ.get("SALLYPORT_TEST_LANDLOCK_ABI") or 0)


@dataclasses.dataclass(frozen=True)
class Programs:
    daemon: Path
    cli: Path
    launcher: Path
    proxy: Path

    @property
    def image(self):
        return self.launcher.with_name("sallyport-image")

    @classmethod
    def find(cls, folder):
        folder = Path(folder).resolve()
        if (folder / "bin/sallyport").exists():
            folder /= "bin"
        launcher = folder / "sallyport-launcher"
        if not launcher.exists():
            launcher = folder.parent / "libexec/sallyport/sallyport-launcher"
        return cls(folder / "sallyportd", folder / "sallyport", launcher, launcher.with_name("sallyport-proxy"))

    def copy(self):
        """Copies the programs side by side, where every user can run them."""
        folder = Path(tempfile.mkdtemp(dir=session_folder()))
        folder.chmod(0o755)
        copies = Programs(*(folder / f"sallyport{ending}" for ending in ("d", "", "-launcher", "-proxy")))
        for source, target in zip(dataclasses.astuple(self), dataclasses.astuple(copies), strict=True):
            if source.exists():
                shutil.copyfile(source, target)
                target.chmod(0o755)
        for helper in (self.image, self.proxy.with_name("sallyport-secret-proxy")):
            if helper.exists():
                shutil.copy(helper, folder)
        return copies


def cap_landlock(program, abi):
    """Writes the cap into a copy of a program that was linked with tests/sabotage/older_landlock.c."""
    before, after = program.read_bytes().split(b"landlock abi cap=99")
    program.write_bytes(b"%slandlock abi cap=%02d%s" % (before, abi, after))


@functools.cache
def capped_build(abi):
    """A folder of programs that see no later Landlock ABI than `abi`, for `Daemon(build=...)` or `programs`."""
    copies = Programs(*(TEST_PROGRAMS / f"capped-sallyport{ending}" for ending in ("d", "", "-launcher", "-proxy")))
    copies = copies.copy()
    for helper in ("sallyport-image", "sallyport-secret-proxy"):
        shutil.copy(BUILD / helper, copies.image.parent)
    for program in dataclasses.astuple(copies):
        cap_landlock(program, abi)
    return copies.cli.parent


@functools.cache
def programs(folder=None, for_anyone=False):
    """The programs in `folder`, or else those under test. `for_anyone` asks for a place that any user can reach."""
    found = Programs.find(folder or (capped_build(LANDLOCK_CAP) if LANDLOCK_CAP else BUILD))
    if folder is None and (daemon := os.environ.get("SALLYPORT_DAEMON")):
        return dataclasses.replace(found, daemon=Path(daemon).resolve()).copy()
    return found.copy() if for_anyone else found


def clean_environment(extra=None):
    """Our environment without whatever could lead a program to the developer's own daemon, keys or settings."""
    kept = ("PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment |= {"HOME": session_folder(), "LANG": "C.UTF-8", "SALLYPORT_SOCKET": session_folder() / "no-socket"}
    return {name: str(value) for name, value in (environment | (extra or {})).items() if value is not None}


def start_cli(*arguments, env=None, uid=None, prefix=(), program=None, **options):
    """Starts `sallyport` with pipes for its three streams. A None in `env` removes that variable."""
    command = [*prefix, *as_user(uid), program or programs(for_anyone=uid is not None).cli, *arguments]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [word if isinstance(word, bytes) else str(word) for word in command]
    return subprocess.Popen(command, env=clean_environment(env), **(streams | options))


def run_cli(*arguments, input=None, timeout=60, **options):
    """Runs `sallyport` to its end. Streams are text unless `text=False` is given or `input` is bytes."""
    options.setdefault("text", not isinstance(input, bytes))
    with start_cli(*arguments, **options) as process:
        try:
            stdout, stderr = process.communicate(input, patience(timeout))
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@functools.cache
def compile_probe(source, *flags):
    """Compiles C, given as text or as a Path, once a process. Returns the executable's path."""
    text = source.read_text() if isinstance(source, Path) else source
    output = session_folder() / f"probe-{hashlib.sha256(repr((text, flags)).encode()).hexdigest()[:16]}"
    include = [f"-I{source.parent}"] if isinstance(source, Path) else []
    command = ["cc", "-D_GNU_SOURCE", "-O1", *include, "-xc", "-", "-o", output, *flags]
    subprocess.run(command, input=text, text=True, check=True)
    output.chmod(0o755)
    return output
