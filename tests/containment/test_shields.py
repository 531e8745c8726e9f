"""Sockets and FIFOs in a host folder are out of reach, and the sandbox's own work, with or without Landlock's help."""

import errno
import os
import select
import shutil
import socket

import pytest

from support import compile_probe, give_folder
from support.attempts import failed, inside, outside, succeeded
from support.enclosure import WORKSPACE
from support.programs import capped_build
from support.syscalls import LANDLOCK_ABI
from support.trees import write_tree

SETUP = "from socket import *"
POOL = """import multiprocessing
with multiprocessing.get_context("forkserver").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))"""
CONNECT = r"""
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
int main(void)
{
    struct sockaddr_un host = { AF_UNIX, "/srv/stream" };
    int own = socket(AF_UNIX, SOCK_STREAM, 0);
    return own < 0 || connect(own, (void *)&host, sizeof host) == 0 || printf("%d\n", errno) < 0;
}
"""
FOUND_AND_REFUSED = (f"{errno.EACCES}\n", f"{errno.ECONNREFUSED}\n")


def workspace(path, mode):
    return {"workspace": {"path": path, "mode": mode}}


def mount(path, target, mode="ro"):
    return {"mounts": [{"path": path, "target": target, "mode": mode}]}


@pytest.fixture
def top(folder, ordinary_uid):
    write_tree(folder, {"data/private": "mine", "data/sub/file": "x", "job/data/file": "x"})
    (folder / "data/private").chmod(0o600)
    give_folder(folder, ordinary_uid)
    return folder


@pytest.fixture
def make_old(test_programs, make_daemon, daemon_uid, top):
    """A daemon that sees no Landlock rule for Unix sockets."""
    build = capped_build(min(LANDLOCK_ABI, 8))
    return lambda **options: make_daemon(build=build, uid=daemon_uid, grant={"write": [top]}, **options)


def plant_sockets(place, owner):
    servers = [socket.socket(socket.AF_UNIX, kind) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)]
    for server, name in zip(servers, ("stream", "datagram"), strict=True):
        server.bind(str(place / name))
        (place / name).chmod(0o777)
        give_folder(place / name, owner)
    servers[0].listen()
    return servers


def reaching(place):
    return [
        f"socket(AF_UNIX).connect('{place}/stream')",
        f"socket(AF_UNIX).connect('/proc/self/fd/%d' % os.open('{place}/stream', os.O_PATH))",
        f"socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '{place}/datagram')",
    ]


@pytest.mark.parametrize("way", ["ro", "overlay", "mount"])
def test_own_sockets_work_and_the_hosts_do_not(make_old, top, ordinary_uid, way):
    client, data = make_old().connect(), top / "data"
    scope, there = (mount(data, "/data"), "/data") if way == "mount" else (workspace(data, way), "/work")
    result = client.run(["python3", "-c", POOL], **scope)
    assert (result.check(), result["denied"]) == ("[1, 2]\n", [])
    assert result["controls"]["seccomp"]["unix_sockets"] == "shielded"

    servers = plant_sockets(data, ordinary_uid)
    sees = [f"os.stat('{there}/stream')", f"assert open('{there}/private').read() == 'mine'"]
    assert succeeded(inside(client, sees + reaching(there), SETUP, **scope)) == sees
    assert select.select(servers, [], [], 0)[0] == []
    assert failed(outside(reaching(data), SETUP)) == {}


def test_a_socket_that_the_host_makes_later(make_old, top, ordinary_uid):
    script = "import socket; input(); print(socket.socket(socket.AF_UNIX).connect_ex('/data/sub/stream'))"
    run = make_old().connect().start(["python3", "-c", script], stream_stdin=True, **mount(top / "data", "/data"))
    run.wait_started()
    servers = plant_sockets(top / "data/sub", ordinary_uid)
    run.write(b"\n", eof=True)
    assert run.result().check() in FOUND_AND_REFUSED
    assert select.select(servers, [], [], 0)[0] == []


def test_a_writable_folder_takes_sockets_away_and_a_writable_file_does_not(make_old, top):
    client = make_old().connect()
    for path, answer in [("data", "refused"), ("data/private", "shielded")]:
        result = client.run(["true"], **mount(top / path, "/data", "rw"), **workspace(top / "job", "ro"))
        assert result["controls"]["seccomp"]["unix_sockets"] == answer


@pytest.mark.needs("cc")
def test_an_image(make_old, top, ordinary_uid):
    image = write_tree(top / "image", {"srv/file": "x", "opt/file": "x", "etc/file": "x"})
    shutil.copy(compile_probe(CONNECT, "-static"), image / "connect")
    give_folder(image, ordinary_uid)
    servers = plant_sockets(image / "srv", ordinary_uid)
    result = make_old().connect().run(["/connect"], root=image, **mount(top / "data", "/opt"))
    assert result.check() in FOUND_AND_REFUSED
    assert select.select(servers, [], [], 0)[0] == []


def after(script):
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


@pytest.mark.root
def test_a_mount_beneath_is_shown_and_only_root_can_shield_it(make_old, daemon_uid, top, ordinary_uid):
    servers = plant_sockets(top / "job", ordinary_uid)
    client = make_old(prefix=after(f"mount --bind {top}/job {top}/data/sub")).connect()
    scope, sees = mount(top / "data", "/data"), ["os.stat('/data/sub/stream')"]
    assert succeeded(inside(client, sees + reaching("/data/sub"), SETUP, **scope)) == sees
    assert select.select(servers, [], [], 0)[0] == []
    controls = client.run(["true"], **scope)["controls"]
    wanted = ("refused", 1) if daemon_uid else ("shielded", None)
    assert (controls["seccomp"]["unix_sockets"], controls["workspace"].get("unshielded")) == wanted


@pytest.mark.root
def test_a_shield_keeps_the_hosts_rules(make_old, top):
    data = write_tree(top / "data", {"script": "#!/bin/sh\n", "unlisted/file": "open", "closed": "x"})
    for name, mode in [("script", 0o755), ("unlisted", 0o711), ("closed", 0o600)]:
        (data / name).chmod(mode)
    client = make_old(prefix=after(f"mount --bind -o noexec {data} {data}")).connect()
    result = client.run("cat unlisted/file closed; ls unlisted; ./script", **workspace(data, "ro"))
    assert result["controls"]["seccomp"]["unix_sockets"] == "shielded"
    assert (result.stdout, result.stderr.count(b"Permission denied")) == (b"open", 3)


@pytest.mark.parametrize("above", ["nothing", "/tmp", "/home/sandbox", "/root", "/work", "rw", "overlay", "moved"])
def test_a_fifo_in_a_read_only_folder(make_daemon, daemon_uid, admit, top, ordinary_uid, above):
    os.mkfifo(top / "data/fifo")
    give_folder(top, ordinary_uid)
    there = {"nothing": "/data", "rw": "/work/data", "overlay": "/work/data"}.get(above, f"{above}/data")
    if above == "moved":
        there, scope = "/tmp/data", workspace(top / "data", "ro") | {"workspace_at": "/tmp/data"}
    else:
        scope = mount(top / "data", there) | (workspace(top / "job", above) if above in ("rw", "overlay") else {})
    client = admit(make_daemon(uid=daemon_uid, grant={"write": [top]}))
    write = "os.write(os.open('{}/fifo', os.O_RDWR), b'x')"

    with open(os.open(top / "data/fifo", os.O_RDWR), "rb", buffering=0) as reader:
        sees = f"os.stat('{there}/fifo')"
        assert inside(client, [sees, write.format(there)], **scope)[sees] == "ok"
        assert select.select([reader], [], [], 0)[0] == []
        assert failed(outside([write.format(top / "data")])) == {}
        assert reader.read(2) == b"x"


@pytest.mark.parametrize(("fault", "control"), [("mapping", "root"), ("shield", "workspace")])
def test_a_shield_that_is_not_there_is_refused(make_rig, fault, control):
    rig = make_rig([f"break:{fault}"])
    run = rig.start(workspace=None, **mount(WORKSPACE, "/tmp/data"))
    assert "sockets and FIFOs" in rig.assert_refused(run, control)
