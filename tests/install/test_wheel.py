"""After one `pip install`, everything works on a machine that has neither the checkout nor our libraries."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import CGROUP_VERSION, MIB, ORDINARY_UID, REPOSITORY, as_user, make_folder, remove_folder
from support.archives import file, oci_archive, tar
from support.installing import commit_checkout, output_of, pip_install

pytestmark = pytest.mark.root
PROGRAMS = ["sallyport", "sallyport-image", "sallyport-launcher", "sallyport-proxy", "sallyport-secret-proxy", "sallyportd"]
LIBRARIES = ["event", "json-c", "sodium", "nettle", "seccomp", "systemd", "archive"]

USE = """
import http.server, os, sys, threading, sallyport

class Greeter(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\nproxied")

server = http.server.HTTPServer(("127.0.0.1", 0), Greeter)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"127.0.0.1:{server.server_port}"
fetch = f"import urllib.request as u; print(u.urlopen('http://{address}/').read().decode())"
with sallyport.Client.standalone(no_cgroup=sys.argv[1] == "no", hosts=[address]) as client:
    result = client.run(["python3", "-c", "print(6*7)"], text=True, check=True)
    result.verify()
    print(result.stdout, client.run(["python3", "-c", fetch], allow=[address], text=True, check=True).stdout)
    print(open(f"/proc/{client.status()['pid']}/cmdline").read().split("\\0")[0], sallyport.__file__)
"""


@pytest.fixture(scope="module")
def place():
    folder = make_folder()
    yield folder
    remove_folder(folder)


@pytest.fixture(scope="module")
def wheel(place):
    return Path(output_of(REPOSITORY / "packaging/build-wheel", place / "dist").strip())


@pytest.fixture(scope="module", params=["wheel", "git"])
def venv(request, place):
    venv = place / f"{request.param} venv"
    output_of(sys.executable, "-m", "venv", "--system-site-packages", venv)
    source = request.getfixturevalue("wheel") if request.param == "wheel" else commit_checkout(place / "checkout")
    pip_install(source, python=venv / "bin/python")
    shutil.rmtree(place / "checkout", ignore_errors=True)
    return venv


@pytest.fixture(scope="module")
def bare():
    """A command prefix: a mount namespace in which the checkout is empty, and so is each of our libraries."""
    cached = re.findall(r"=> (\S+)", output_of("/sbin/ldconfig", "-p"))
    files = {Path(path).resolve() for path in cached if re.search(f"/lib({'|'.join(LIBRARIES)})[-_.]", path)}
    steps = [["mount", "-t", "tmpfs", "none", str(REPOSITORY)]]
    steps += [["mount", "--bind", "/dev/null", str(path)] for path in files]
    return ["unshare", "--mount", "sh", "-ec", "; ".join([*map(shlex.join, steps), 'exec "$@"']), "sh"]


@pytest.mark.parametrize("library", ["event_core", "json-c", "sodium", "nettle", "seccomp", "archive"])
def test_the_bare_machine_lacks_the_library(bare, library):
    load = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('lib{library}.so')"]
    assert [subprocess.call(prefix + load, cwd="/", stderr=subprocess.DEVNULL) for prefix in ([], bare)] == [0, 1]


@pytest.mark.parametrize("uid", [None, ORDINARY_UID], ids=["root", "user"])
def test_standalone_from_python_without_activating_the_virtualenv(venv, bare, uid):
    cgroup = "yes" if CGROUP_VERSION and uid is None else "no"
    said = output_of(*bare, *as_user(uid), venv / "bin/python", "-c", USE, cgroup, PATH="/usr/bin:/bin")
    assert said.split()[:2] == ["42", "proxied"]
    assert f"{venv}/bin/sallyportd {venv}/lib/" in said


def test_the_command_line(venv, bare):
    flags = [] if CGROUP_VERSION else ["--no-cgroup"]
    assert output_of(*bare, venv / "bin/sallyport", "run", "--standalone", "-n", *flags, "echo", "42") == "42\n"


def test_the_image_helper_unpacks_an_image(venv, bare, folder):
    command = [*bare, venv / "bin/sallyport-image", "import", str(MIB)]
    subprocess.run(command, input=oci_archive([tar(file("answer", "42"))], compression="zstd"), cwd=folder, check=True)
    assert (folder / "0/answer").read_text() == "42"


def test_the_programs_load_no_library_and_keep_their_hardening(venv):
    for name in PROGRAMS:
        headers = output_of("readelf", "--wide", "--program-headers", "--dynamic", "--syms", venv / "bin" / name)
        assert not re.search("INTERP|NEEDED", headers), name
        assert all(mark in headers for mark in ("Flags: NOW PIE", "GNU_RELRO", "__stack_chk_fail")), name


def test_the_daemon_finds_a_group_without_the_hosts_modules(venv, folder):
    """The host asks first for a module that ends whoever loads it."""
    (folder / "nsswitch.conf").write_text("passwd: canary files\ngroup: canary files\n")
    (folder / "canary.c").write_text("#include <unistd.h>\n__attribute__((constructor)) void f(void) { _exit(7); }\n")
    output_of("cc", "-shared", "-fPIC", "-o", folder / "libnss_canary.so.2", folder / "canary.c")
    (folder / "config/keys").mkdir(parents=True)
    (folder / "config/sallyportd.json").write_text('{"operator_group": "daemon"}', "utf-16")
    script = f'mount --bind {folder}/nsswitch.conf /etc/nsswitch.conf && LD_LIBRARY_PATH={folder} exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    assert subprocess.call([*prefix, "getent", "group", "daemon"]) == 7
    output_of(*prefix, venv / "bin/sallyportd", "--check-config", "--config-dir", folder / "config")


def test_pip_target(wheel, bare, folder):
    pip_install("--no-deps", "--target", folder, wheel)
    said = output_of(*bare, sys.executable, "-c", USE, "no", PYTHONPATH=folder, PATH="/usr/bin:/bin")
    assert said.split() == ["42", "proxied", f"{folder}/bin/sallyportd", f"{folder}/sallyport/__init__.py"]


def test_the_wheel_is_for_any_python_and_names_its_libraries(wheel):
    assert "-py3-none-manylinux_2_17_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        assert sorted(Path(name).name for name in archive.namelist() if "/scripts/" in name) == PROGRAMS
        notices = archive.read(next(name for name in archive.namelist() if name.endswith("sallyport/NOTICES"))).decode()
    for_images = ("libarchive", "zlib", "Zstandard")
    for name in ("glibc", "libgcc", "json-c", "Nettle", "libsodium", "libevent", "libseccomp", *for_images):
        assert f"======== {name} ========" in notices


def test_the_static_programs_pass_the_tests_of_the_daemon_and_the_proxy(wheel, folder):
    pip_install("--no-deps", "--target", folder, wheel)
    topics = ["network", "integration/test_verdicts.py", "integration/test_privilege.py", "integration/test_reload.py"]
    pytest_command = [sys.executable, "-m", "pytest", "-c", REPOSITORY / "tests/pytest.ini", "-q", "-n", "2"]
    pytest_command += ["-k", "not confinement_that_does_nothing"]  # its faults come by LD_PRELOAD
    output_of(*pytest_command, *(REPOSITORY / "tests" / topic for topic in topics), SALLYPORT_BUILD=folder)
