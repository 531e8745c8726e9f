"""What a sandbox gets of the host's /etc is current, no more than anyone may see, and shared with no other sandbox."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.root

PRIVATE_MOUNTS = ["unshare", "--mount", "--propagation", "private"]


@pytest.fixture
def etc(folder):
    """Stands in for the host's /etc."""
    (folder / "ssl/certs/more").mkdir(parents=True)
    (folder / "ssl/openssl.cnf").write_text("old")
    return folder


@pytest.fixture
def daemon(etc, make_daemon):
    prefix = [*PRIVATE_MOUNTS, "sh", "-c", f'mount -n --bind {etc} /etc && exec "$@"', "sh"]
    return make_daemon(prefix=prefix, settings={"warm_sandboxes": 0})


def replace(path, text):
    path.with_name("next").write_text(text)
    path.with_name("next").rename(path)


def add_java(etc):
    (etc / "java-99").mkdir()
    (etc / "java-99/jvm.cfg").write_text("new")


CHANGES = {
    "edited": ("ssl/openssl.cnf", lambda etc: (etc / "ssl/openssl.cnf").write_text("new")),
    "replaced": ("ssl/openssl.cnf", lambda etc: replace(etc / "ssl/openssl.cnf", "new")),
    "added": ("ssl/cert.pem", lambda etc: replace(etc / "ssl/cert.pem", "new")),
    "added by version": ("java-99/jvm.cfg", add_java),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_next_run_sees_a_change_to_the_hosts_files(client, etc, change):
    path, make = CHANGES[change]
    assert client.run(["cat", "/etc/ssl/openssl.cnf"]).check() == "old"
    make(etc)
    assert client.run(["cat", f"/etc/{path}"]).check() == "new"


@pytest.mark.parametrize("when", ["before", "after"])
def test_what_the_host_hides_from_ordinary_users_is_left_out(client, etc, when):
    if when == "after":
        assert client.run("ls /etc/ssl").check() == "certs\nopenssl.cnf\n"
    (etc / "ssl").chmod(0o700)
    assert client.run("test -e /etc/ssl || echo absent").check() == "absent\n"


def test_the_made_up_files_are_a_sandboxs_own(daemon, client):
    client.start(["flock", "--no-fork", "/etc/hosts", "sleep", "60"])
    daemon.sandbox_of("sleep")
    assert client.run(["flock", "--nonblock", "/etc/hosts", "echo", "free"]).check() == "free\n"


def test_the_next_run_sees_a_new_mount_beneath_a_shared_folder(daemon, client):
    client.run(["true"]).check()
    script = "mount -n -t tmpfs none /etc/ssl/certs/more && printf new > /etc/ssl/certs/more/file"
    subprocess.run(["nsenter", "--mount", "--target", str(daemon.pid), "sh", "-c", script], check=True)
    assert client.run(["cat", "/etc/ssl/certs/more/file"]).check() == "new"


TAKE_EVERY_CAPABILITY = """
import ctypes, os, sys
libc = ctypes.CDLL(None, use_errno=True)
MS_REMOUNT, MS_BIND = 32, 4096
for namespace in [os.open(f"/proc/{sys.argv[1]}/ns/{name}", os.O_RDONLY) for name in ("user", "mnt")]:
    assert libc.setns(namespace, 0) == 0
os.setresgid(1000, 1000, 1000)
os.setresuid(1000, 1000, 1000)
for folder in ("/", "/etc/ssl/certs"):
    libc.mount(None, folder.encode(), None, MS_REMOUNT | MS_BIND, None)
    print("ro" if os.statvfs(folder).f_flag & os.ST_RDONLY else "rw")
print("covered" if libc.umount(b"/etc/ssl/certs/more") else "uncovered")
"""


def test_no_capability_within_a_sandbox_undoes_the_hosts_own_mounts(daemon, client):
    script = "mount -n -t tmpfs none /etc/ssl/certs/more && mount -n -o remount,bind,ro none /etc"
    subprocess.run(["nsenter", "--mount", "--target", str(daemon.pid), "sh", "-c", script], check=True)
    client.start(["sleep", "60"], stream_output=True).wait_started()
    command = [sys.executable, "-c", TAKE_EVERY_CAPABILITY, str(daemon.sandbox_of("sleep").workload)]
    # The root is the sandbox's own, and shows that the capabilities work.
    assert subprocess.check_output(command, text=True).split() == ["rw", "ro", "covered"]


def test_a_daemon_in_a_chroot_refuses(folder, make_daemon):
    script = f'mount -n --rbind / {folder} && exec chroot {folder} "$@"'
    refusal = make_daemon(prefix=[*PRIVATE_MOUNTS, "sh", "-c", script, "sh"]).connect().refused("true")
    assert refusal.reason == "ENFORCEMENT_UNAVAILABLE"
