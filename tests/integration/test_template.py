"""Under a root daemon /dev, /etc and /sys are copied from a template, which must be neither stale nor writable."""

import subprocess
import sys

import pytest

from support import wait_until
from support.processes import open_descriptors

# A login mounts /run/user/N, which drops every template: in a guest these go before the tests that log in.
pytestmark = [pytest.mark.root, pytest.mark.xdist_group("machine")]

PRIVATE_MOUNTS = ["unshare", "--mount", "--propagation", "private"]


def templates(daemon):
    return {fd: target for fd, target in open_descriptors(daemon.pid).items() if target.startswith("mnt:")}


def uses_template(client):
    return client.run("stat -c %d / /etc | uniq | wc -l").check() == "2\n"


@pytest.fixture
def etc(folder):
    """Stands in for the host's /etc."""
    (folder / "ssl/certs/more").mkdir(parents=True)
    (folder / "ssl/openssl.cnf").write_text("old")
    return folder


@pytest.fixture
def daemon(etc, make_daemon):
    prefix = [*PRIVATE_MOUNTS, "sh", "-c", f'mount -n --bind {etc} /etc && exec "$@"', "sh"]
    return make_daemon(prefix=prefix, settings={"warm_sandboxes": 0}, grant={"read": [etc]})


def test_one_template_serves_run_after_run(daemon, client):
    assert uses_template(client)
    first = templates(daemon)
    identify = ["stat", "-c", "%d", "/etc/passwd"]
    assert client.run(identify).check() == client.run(identify).check()
    assert len(first) == 1
    assert templates(daemon) == first


def test_it_holds_what_a_sandbox_would_have_built(make_daemon, folder):
    listing = "find /dev /etc /sys -maxdepth 3 -printf '%p %y %m %l\\n' | grep -v ^/etc/extra | sort; cat /etc/hosts"
    client = make_daemon(grant={"read": [folder]}).connect()
    built = client.run(listing, mounts=[{"path": folder, "target": "/etc/extra"}]).check()
    assert uses_template(client)
    assert client.run(listing).check() == built
    assert "/dev/null" in built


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
    assert uses_template(client)


@pytest.mark.parametrize("when", ["before", "after"])
def test_what_the_host_hides_from_ordinary_users_is_left_out(client, etc, when):
    if when == "after":
        assert client.run("ls /etc/ssl").check() == "certs\nopenssl.cnf\n"
    (etc / "ssl").chmod(0o700)
    assert client.run("test -e /etc/ssl || echo absent").check() == "absent\n"
    assert uses_template(client)


def test_it_belongs_to_no_sandbox_not_even_the_first(client):
    assert client.run("find /dev /etc /sys -xdev -user sandbox").check() == "/dev/shm\n"


def test_the_next_run_sees_a_new_mount_beneath_a_shared_folder(daemon, client):
    assert uses_template(client)
    script = "mount -n -t tmpfs none /etc/ssl/certs/more && printf new > /etc/ssl/certs/more/file"
    subprocess.run(["nsenter", "--mount", "--target", str(daemon.pid), "sh", "-c", script], check=True)
    assert client.run(["cat", "/etc/ssl/certs/more/file"]).check() == "new"


def test_a_scope_can_still_mount_into_etc(client, etc):
    assert uses_template(client)
    mounts = [{"path": etc / "ssl", "target": "/etc/app/conf"}]
    assert client.run(["cat", "/etc/app/conf/openssl.cnf"], mounts=mounts).check() == "old"
    assert client.run("test -e /etc/app || echo absent").check() == "absent\n"


TAKE_EVERY_CAPABILITY = """
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
MS_REMOUNT, MS_BIND = 32, 4096
for namespace in [os.open(f"/proc/{sys.argv[1]}/ns/{name}", os.O_RDONLY) for name in ("user", "mnt")]:
    assert libc.setns(namespace, 0) == 0
os.setresgid(1000, 1000, 1000)
os.setresuid(1000, 1000, 1000)
for folder in ("/", "/etc"):
    libc.mount(None, folder.encode(), None, MS_REMOUNT, None)
    libc.mount(None, folder.encode(), None, MS_REMOUNT | MS_BIND, None)
    print("ro" if os.statvfs(folder).f_flag & os.ST_RDONLY else "rw")
"""


def test_no_capability_within_a_sandbox_makes_it_writable(daemon, client):
    client.start(["sleep", "60"], stream_output=True).wait_started()
    command = [sys.executable, "-c", TAKE_EVERY_CAPABILITY, str(daemon.sandbox_of("sleep").workload)]
    assert subprocess.check_output(command, text=True).split() == ["rw", "ro"]  # its own root does give way


LIST_MOUNTS = """
import ctypes, os, sys
proc = os.open("/proc", os.O_PATH)
assert ctypes.CDLL(None).setns(os.open(sys.argv[1], os.O_RDONLY), 0) == 0
print(*(line.split()[4] for line in open(os.open("self/mountinfo", os.O_RDONLY, dir_fd=proc))))
"""


def test_it_keeps_none_of_the_hosts_other_mounts(daemon, client):
    assert uses_template(client)
    (fd,) = templates(daemon)
    mounts = subprocess.check_output([sys.executable, "-c", LIST_MOUNTS, f"/proc/{daemon.pid}/fd/{fd}"], text=True)
    assert [path for path in mounts.split() if not path.startswith(("/dev/", "/etc/", "/sys/devices/"))] == ["/"]


def test_a_reload_drops_it(daemon, client):
    assert uses_template(client)
    daemon.reload()
    wait_until(lambda: not templates(daemon), "the template to go")
    assert uses_template(client)


def test_a_daemon_that_cannot_enter_one_does_without(make_daemon):
    daemon = make_daemon(prefix=["setpriv", "--bounding-set", "-sys_chroot"])
    assert not uses_template(daemon.connect())
    assert not templates(daemon)


def test_entering_one_does_not_take_a_launcher_out_of_the_daemons_chroot(folder, make_daemon):
    script = f'mount -n --rbind / {folder} && exec chroot {folder} "$@"'
    refusal = make_daemon(prefix=[*PRIVATE_MOUNTS, "sh", "-c", script, "sh"]).connect().refused("true")
    assert refusal.reason == "ENFORCEMENT_UNAVAILABLE"
    assert "chroot" in refusal.message
