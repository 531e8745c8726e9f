"""Earlier releases, built from the repository's history. Each test here runs once for every one of them."""

import dataclasses
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import REPOSITORY, programs

# The commit of each release whose clients and state folders must keep working.
RELEASES = [
    "ca9728e",
]
CACHE = REPOSITORY / "build-releases"
PROGRAMS = ["sallyportd", "sallyport", "sallyport-launcher", "sallyport-proxy"]


@dataclasses.dataclass(frozen=True)
class Release:
    source: Path
    build: Path

    def cli(self, daemon, *arguments, **options):
        """Runs this release's command line against a daemon, as the daemon's user."""
        return daemon.cli(*arguments, **self._cli_options(daemon), **options)

    def start_cli(self, daemon, *arguments, **options):
        return daemon.start_cli(*arguments, **self._cli_options(daemon), **options)

    def _cli_options(self, daemon):
        return {"program": programs(self.build, for_anyone=daemon.uid is not None).cli, "uid": daemon.uid}


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    assert done.returncode == 0, done.stdout


def skip_unless_buildable(commit):
    if missing := [tool for tool in ("git", "cc", "meson", "ninja") if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}, to build the release {commit}")
    lookup = ["git", "-C", REPOSITORY, "cat-file", "-e", f"{commit}^{{commit}}"]
    if subprocess.run(lookup, capture_output=True, check=False).returncode != 0:
        pytest.skip(f"needs git history that holds the release {commit}")


def build(commit, release):
    archive = release.source.with_suffix(".tar")
    for unfinished in (release.source, release.build):
        shutil.rmtree(unfinished, ignore_errors=True)
    release.source.mkdir()
    run("git", "-C", REPOSITORY, "archive", "--output", archive, commit)
    run("tar", "-xf", archive, "-C", release.source)
    archive.unlink()
    # Without optimization it builds sooner, and a later compiler's new warnings must not stop it.
    run("meson", "setup", "-Doptimization=0", "-Ddebug=false", "-Dwerror=false", release.build, release.source)
    run("ninja", "-C", release.build, *PROGRAMS)


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    """Built by the first process to ask for it, while the others wait, and kept for later test runs."""
    commit = request.param
    skip_unless_buildable(commit)
    folder = CACHE / commit
    folder.mkdir(parents=True, exist_ok=True)
    found, finished = Release(folder / "source", folder / "build"), folder / "finished"
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            build(commit, found)
            finished.touch()
    finally:
        os.close(lock)
    return found
