"""The package installs with no index: from a wheel, and from a git URL."""

import re
import shutil
import subprocess
import sys

import pytest

import sallyport
from support import REPOSITORY, patience
from support.programs import clean_environment


def python(*arguments, **env):
    env = clean_environment({"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": "/dev/null", "PIP_NO_CACHE_DIR": "1", **env})
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=env, cwd="/", text=True, timeout=patience(120))


@pytest.fixture
def checkout(folder):
    """The working tree's files, committed or not."""
    shutil.copytree(REPOSITORY / "client/python", folder / "checkout/client/python")
    shutil.copy(REPOSITORY / "pyproject.toml", folder / "checkout")
    return folder / "checkout"


def install_and_use(source, folder, daemon):
    # With a prefix, unlike a target, pip takes the installed cryptography as the dependency.
    python("-m", "pip", "install", "-q", "--no-compile", "--prefix", folder / "prefix", source)
    (marker,) = folder.glob("prefix/**/sallyport/py.typed")
    code = f"""
import importlib.metadata, sallyport
print(sallyport.__file__, *importlib.metadata.requires("sallyport"))
print(sallyport.Client(no_cgroup={daemon.no_cgroup}).run(["echo", "42"], text=True).stdout)
"""
    output = python(
        "-c", code, PYTHONPATH=marker.parents[1], SALLYPORT_SOCKET=daemon.socket, SALLYPORT_KEY=daemon.key_file
    )
    assert output.split() == [str(marker.with_name("__init__.py")), "cryptography>=3.4", "42"]


@pytest.mark.release_only
def test_installs_from_a_wheel(checkout, folder, daemon):
    python("-m", "build", "--no-isolation", checkout)  # an sdist, and the wheel from that
    install_and_use(checkout / f"dist/sallyport-{sallyport.__version__}-py3-none-any.whl", folder, daemon)


@pytest.mark.release_only
def test_installs_from_a_git_url(checkout, folder, daemon):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the package"]):
        subprocess.run(["git", *identity, *command], cwd=checkout, env=clean_environment(), check=True)
    install_and_use(f"git+file://{checkout}", folder, daemon)


def test_has_the_projects_version():
    assert re.search(r"^  version: '(.*)'", (REPOSITORY / "meson.build").read_text(), re.M)[1] == sallyport.__version__
