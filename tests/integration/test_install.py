"""The programs work from any prefix, and from the quick start."""

import os
import shutil
import subprocess

import pytest

from support import CGROUP_VERSION, REPOSITORY, Programs, programs

pytestmark = pytest.mark.release_only
CGROUP_FLAGS = [] if CGROUP_VERSION else ["--no-cgroup"]


@pytest.fixture
def build():
    folder = programs().cli.parent
    if not (folder / "build.ninja").exists():
        pytest.skip("needs a build folder, and these programs are already installed")
    return folder


def check_prefix(make_daemon, cli, prefix, hide=()):
    installed = Programs.find(prefix)
    assert installed.launcher == prefix / "libexec/sallyport/sallyport-launcher"
    daemon = make_daemon(build=prefix, prefix=hide)
    client = daemon.connect()
    client.hold()
    assert os.readlink(f"/proc/{daemon.sandbox_of('cat').launcher}/exe") == str(installed.launcher)
    done = cli("run", "--standalone", *CGROUP_FLAGS, "--", "echo", "42", program=installed.cli, prefix=hide)
    assert (done.returncode, done.stdout) == (0, "42\n"), done.stderr


@pytest.mark.root
def test_an_installed_tree_works_after_a_move_with_the_checkout_hidden(make_daemon, cli, build, folder):
    subprocess.run(["meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", folder / "d"], check=True)
    prefix = folder / "moved here"
    next(folder.glob("d/**/bin/sallyportd")).parents[1].rename(prefix)
    script = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && cd / && shift 2 && exec "$@"'
    check_prefix(make_daemon, cli, prefix, ["unshare", "--mount", "sh", "-c", script, "sh", build, REPOSITORY])


def test_everything_is_installed_beneath_the_prefix(build, folder):
    subprocess.run(["meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", folder], check=True)
    prefix = next(folder.glob("**/bin/sallyportd")).parents[1]
    assert all(path.is_relative_to(prefix) or prefix.is_relative_to(path) for path in folder.rglob("*"))
    for manager in ("system", "user"):
        unit = (prefix / f"lib/systemd/{manager}/sallyport.service").read_text()
        assert f'ExecStart="/{prefix.relative_to(folder)}/bin/sallyportd"' in unit


@pytest.mark.long
@pytest.mark.needs("meson", "ninja")
def test_a_build_for_its_own_prefix_works_with_the_sources_deleted(make_daemon, cli, folder):
    source, prefix = folder / "source", folder / "prefix"
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns("build", "build-*", ".git", "node_modules"))
    subprocess.run(["meson", "setup", f"--prefix={prefix}", source / "build", source], check=True)
    subprocess.run(["meson", "install", "-C", source / "build"], check=True)
    shutil.rmtree(source)
    check_prefix(make_daemon, cli, prefix)


def test_the_quick_start_prints_only_the_programs_output(cli, build, folder):
    if build != REPOSITORY / "build":
        pytest.skip("the quick start uses build/, and other programs are under test")
    targets = ["sallyport", "sallyportd", "sallyport-launcher"]
    if "no work to do" not in subprocess.check_output(["ninja", "-n", "-C", build, *targets], text=True):
        pytest.skip("build/ is out of date, and the quick start would relink programs that other tests are running")
    arguments = [*CGROUP_FLAGS, "--"] if CGROUP_FLAGS else []
    script = "import socket; print(6 * int(input()), socket.gethostname())"
    quickstart = REPOSITORY / "packaging/quickstart"
    done = cli(*arguments, "python3", "-c", script, program=quickstart, input="7\n", cwd=folder, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "42 sandbox\n", "")
