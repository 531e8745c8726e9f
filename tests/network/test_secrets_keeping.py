"""Where a secret's value is and is not, how it changes, and who can use it."""

import base64
import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from secret_server import API, BOUND, OTHER, VALUE, scope_with

from support import REPOSITORY, descendants, patience, proc_status, run_cli, start_cli, stop_process, wait_until
from support.archives import file
from support.images import Images, image_of, predicate
from support.schemas import validator
from support.servers import certificate

URL = "https://api.example.test"
FETCH = f'curl -sS -H "Authorization: $TOKEN" {URL}'


def named(name, pids):
    return [pid for pid in pids if proc_status(pid).get("Name") == name]


def holds_value(pid, outside=None):
    """Whether the value is in that process's memory, `outside` the mappings that have this one of the VmFlags."""

    def attempt():
        try:
            return [search_memory(pid, outside)]
        except (FileNotFoundError, ProcessLookupError):
            return [False]
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return None  # it has unmapped something since its map was read

    return wait_until(attempt, "a whole reading of its memory")[0]


def search_memory(pid, outside):
    with open(f"/proc/{pid}/smaps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in maps:
            first, *rest = line.split()
            if not first.endswith(":"):
                start, end = (int(address, 16) for address in first.split("-"))
            elif first == "Rss:":
                resident = int(rest[0])
            elif first == "VmFlags:" and "wr" in rest and resident and end - start < 1 << 30:
                counts = outside not in rest
                if counts and VALUE.encode() in os.pread(memory.fileno(), end - start, start):
                    return True
    return False


def test_the_value_is_only_in_the_proxy_and_in_memory_that_the_monitor_does_not_dump(keeper, api):
    daemon = keeper()
    daemon.reload()
    run = daemon.connect().start(f"{FETCH}/echo; cat", stream_stdin=True, stream_output=True, **scope_with())
    run.wait_output(b">")
    pids = daemon.processes()
    wait_until(lambda: not named("sallyportd", pids), "each child to leave the monitor's memory by its exec")
    holders = [proc_status(pid).get("Name") for pid in [*daemon.own_processes(), *pids] if holds_value(pid)]
    assert holders == ["sallyportd", "sallyport-proxy"]
    assert not holds_value(daemon.pid, outside="dd"), "a core dump would have it"
    assert not holds_value(daemon.pid, outside="wf"), "a forked child would have it"
    run.write(eof=True)
    result = run.result()
    proxy = result["controls"]["network"]["proxy"]
    assert (proxy["dumpable"], proxy["core_bytes"], proxy["secrets"]) == (False, 0, 1)
    keys = daemon.connect().call("keys")
    validator("keys").validate(keys)
    assert keys["keys"][0]["grant"]["secrets"] == {"TOKEN": BOUND, "SECOND": [OTHER]}
    daemon.stop()
    stored = b"".join(path.read_bytes() for path in daemon.state_dir.rglob("*") if path.is_file())
    assert VALUE not in json.dumps([result, predicate(result["receipt"]), keys, daemon.log()])
    assert VALUE.encode() not in stored


def test_the_kernel_would_dump_no_core_of_the_proxy(keeper):
    daemon = keeper()
    run = daemon.connect().hold(**scope_with())
    (proxy,) = named("sallyport-proxy", daemon.processes())
    # The files of a process that is not dumpable are root's, whoever runs it.
    assert os.stat(f"/proc/{proxy}/mem").st_uid == 0 != int(proc_status(proxy)["Uid"].split()[1])
    assert re.search(r"Max core file size +0 +0 ", Path(f"/proc/{proxy}/limits").read_text())
    run.cancel()


def test_a_proxy_with_no_secret_has_no_tls_library(keeper):
    daemon = keeper()
    run = daemon.connect().hold(network=scope_with()["network"])
    proxy = named("sallyport-proxy", daemon.processes())[0]
    with open(f"/proc/{proxy}/maps") as maps:
        assert "libssl" not in maps.read()
    assert not holds_value(proxy)
    run.cancel()


def test_the_sandbox_gets_no_key_from_the_daemons_roots(keeper):
    assert b"PRIVATE KEY" in certificate()[1].read_bytes()
    result = keeper().connect().run("grep -c PRIVATE /.sallyport/files/*; chmod 600 $SSL_CERT_FILE", **scope_with())
    assert [line[-2:] for line in result.stdout.decode().split()] == [":0", ":0"]
    assert b"Read-only" in result.stderr


def test_the_key_is_not_in_javas_store_in_binary_either(keeper):
    pem = certificate()[1].read_text()
    root, key = (base64.b64decode(body) for body in re.findall(r"BEGIN [A-Z ]+-----([^-]+)", pem))
    shown = keeper().connect().run("cat /.sallyport/files/*", **scope_with()).stdout
    assert (key in shown, root in shown) == (False, True)


def test_it_works_under_a_daemon_without_root(keeper, api, ordinary_uid, folder):
    (folder / "roots").write_bytes(certificate()[0])
    keeper(uid=ordinary_uid, roots=folder / "roots").connect().run(f"{FETCH}/ok", **scope_with()).check()
    assert api.got() == [VALUE]


@pytest.mark.cgroup
def test_a_reload_rotates_and_removes_it_in_an_open_session(keeper, api):
    daemon = keeper()
    session = daemon.connect().open(**scope_with())
    stand_in = session.run("echo $TOKEN").check().strip()
    session.run(f"{FETCH}/ok").check()
    path = daemon.set_secret("TOKEN", "a newer and much longer value " * 3 + "!")
    session.run(f"{FETCH}/ok").check()
    daemon.reload()
    assert session.run(f"{FETCH}/remembered").check() == " ".join([stand_in] * 3)
    rotated = path.read_text()
    path.unlink()
    daemon.configure({"a mistake": "which must not keep the secret in use"})
    assert "reload failed" in daemon.reload()
    removed = session.run(f"{FETCH}/ok")
    assert api.got() == [VALUE, VALUE, rotated, stand_in]
    assert removed["denied"] == [{"host": API, "count": 1, "secret": "TOKEN", "reason": "secret"}]
    closing = session.close()
    assert predicate(closing["receipt"])["secrets"] == [{"secret": "TOKEN", "host": API, "count": 3}]


@pytest.mark.cgroup
def test_a_reload_holds_on_a_connection_that_is_open(keeper, api, script):
    daemon = keeper()
    source = """
import http.client, os, sys
kept = http.client.HTTPSConnection("api.example.test")
for _ in sys.stdin:
    kept.request("GET", "/ok", headers={"Authorization": os.environ["TOKEN"]})
    print(_.strip(), kept.getresponse().read(), flush=True)
"""
    run = daemon.connect().start(script(source), stream_stdin=True, stream_output=True, **scope_with())
    run.write(b"one\n")
    run.wait_output(b"one")
    grant = json.loads((daemon.config_dir / "keys/default.json").read_text())
    daemon.set_grant(grant | {"secrets": {"TOKEN": [OTHER]}})
    daemon.reload()
    run.write(b"two\n")
    run.wait_output(b"two")
    assert (api.got()[0], api.got()[1][:10], len(api.reached)) == (VALUE, "sallyport_", 1)
    daemon.set_grant(grant | {"secrets": {}})
    daemon.reload()
    assert run.result()["killed_by"] == "revocation"


@pytest.mark.cgroup
def test_a_reload_that_finds_the_file_faulty_stops_the_old_value(keeper, api):
    daemon = keeper()
    session = daemon.connect().open(**scope_with())
    daemon.set_secret("TOKEN", VALUE, 0o644)
    daemon.reload()
    stand_in = session.run(f"echo $TOKEN; {FETCH}/ok").check().split()[0]
    assert api.got() == [stand_in]


@pytest.mark.cgroup
def test_the_value_before_the_last_rotation_is_swapped_back_after_further_reloads(keeper, api):
    daemon = keeper()
    session = daemon.connect().open(**scope_with())
    stand_in = session.run(f"echo $TOKEN; {FETCH}/ok").check().split()[0]
    daemon.set_secret("TOKEN", "a newer value")
    daemon.reload()
    daemon.reload()
    assert session.run(f"{FETCH}/remembered").check() == f"{stand_in} {stand_in}"


def test_a_reload_holds_for_a_request_that_the_proxy_has_yet_to_read(keeper, api, script):
    """It goes by CONNECT, since the relay of a direct connection would let the reload overtake it."""
    daemon = keeper()
    source = """
import http.client, os, sys
kept = http.client.HTTPSConnection("127.0.0.1", 3128)
kept.set_tunnel("api.example.test", 443)
for line in sys.stdin:
    kept.request("GET", "/ok", headers={"Authorization": os.environ["TOKEN"]})
    print("sent", line, flush=True)
    print(kept.getresponse().read().decode(), line, flush=True)
"""
    run = daemon.connect().start(script(source), stream_stdin=True, stream_output=True, **scope_with())
    run.write(b"one\n")
    run.wait_output(b"ok one")
    (proxy,) = named("sallyport-proxy", daemon.processes())
    try:
        stop_process(proxy)
        run.write(b"two\n", eof=True)
        run.wait_output(b"sent two")
        daemon.set_secret("TOKEN", "a newer value")
        daemon.reload()
    finally:
        os.kill(proxy, signal.SIGCONT)
    run.result().check()
    assert api.got() == [VALUE, "a newer value"]


@pytest.mark.cgroup
def test_a_host_that_a_reload_adds_gets_it_only_from_new_sandboxes(keeper, api):
    daemon = keeper()
    scope, fetch = scope_with("TOKEN", "SECOND"), FETCH.replace("api.", "other.") + "/ok"
    session = daemon.connect().open(**scope)
    grant = json.loads((daemon.config_dir / "keys/default.json").read_text())
    daemon.set_grant(grant | {"secrets": {"TOKEN": [*BOUND, OTHER], "SECOND": [OTHER]}})
    daemon.reload()
    stand_in = session.run(f"echo $TOKEN; {fetch}").check().split()[0]
    daemon.connect().run(fetch, **scope).check()
    assert api.got() == [stand_in, VALUE]


@pytest.mark.parametrize("saved", [b"%s", b"%s\r\n", b"\xef\xbb\xbf%s\r\n", b"%s\n\n"])
def test_a_file_as_an_editor_saves_it_gives_the_same_value(keeper, api, saved):
    daemon = keeper()
    daemon.set_secret("TOKEN", saved % b"another value")
    daemon.reload()
    daemon.connect().run(f"{FETCH}/ok", **scope_with()).check()
    assert api.got() == ["another value"]


@pytest.mark.parametrize(
    ("saved", "mode", "cause"),
    [
        (VALUE, 0o644, "give it mode 0600"),
        (VALUE + "\nsecond line", 0o600, "several lines"),
        (VALUE.encode("utf-16"), 0o600, "as UTF-8"),
        (VALUE + " \n", 0o600, "with a space"),
        ("\n", 0o600, "4 to 8,192 bytes"),
        ("v" * 9000, 0o600, "4 to 8,192 bytes"),
        (None, 0o600, "does not exist"),
    ],
    ids=range(7),
)
def test_a_faulty_file_is_named_and_costs_only_its_own_secret(keeper, saved, mode, cause):
    daemon = keeper()
    path = daemon.set_secret("TOKEN", saved or "", mode)
    if saved is None:
        path.unlink()
    daemon.reload()
    refusal = daemon.connect().refused("true", **scope_with())
    assert "secrets/TOKEN" in refusal.message
    assert cause in refusal.message
    daemon.wait_log(cause)
    assert VALUE not in refusal.message + daemon.log()
    daemon.connect().run("true", **scope_with("SECOND")).check()


def test_a_secret_needs_its_grant_and_its_own_variable(keeper):
    daemon = keeper()
    daemon.set_secret("THIRD", "not granted")
    daemon.reload()
    client = daemon.connect()
    assert client.refused("true", **scope_with("THIRD")).reason == "SCOPE_DENIED"
    assert "holds its stand-in" in client.refused("true", env={"TOKEN": "x"}, **scope_with()).message
    assert VALUE not in client.refused("true", **scope_with(f"TOKEN={VALUE}")).message
    assert client.run("echo $TOKEN", secrets=["TOKEN"]).check().startswith("sallyport_")


@pytest.mark.parametrize(
    "secrets", [{"TOKEN": VALUE}, {"TOKEN": [VALUE]}, {"TOKEN": ["*:443"]}, {"TOKEN": []}, {VALUE: [API]}]
)
def test_a_grant_that_binds_no_host_is_refused_without_repeating_it(make_daemon, secrets):
    checked = make_daemon(grant={"secrets": secrets}, start=False).run_once("--check-config")
    assert checked.returncode == 1
    assert "secrets" in checked.stderr
    assert VALUE not in checked.stderr


JAVA = """class A { public static void main(String[] none) throws Exception {
    var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create("URL/ok"));
    java.net.http.HttpClient.newHttpClient().send(request.header("Authorization", System.getenv("TOKEN")).build(),
        java.net.http.HttpResponse.BodyHandlers.discarding()); } }"""
GO = """package main
import ("net/http"; "os")
func main() { request, _ := http.NewRequest("GET", "URL/ok", nil)
    request.Header.Set("Authorization", os.Getenv("TOKEN"))
    if _, failure := http.DefaultClient.Do(request); failure != nil { panic(failure) } }"""
LOGIN = "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()
CLIENTS = {
    "node": ("node -e \"fetch('URL/ok', {headers: {Authorization: process.env.TOKEN}})\"", VALUE),
    "npm": (
        "npm ping --fetch-retries 0 --no-update-notifier --registry URL "
        "--//api.example.test/:_authToken=$TOKEN || true",
        f"Bearer {VALUE}",
    ),
    "pip": ("pip download --retries 0 -i https://me:$TOKEN@api.example.test/simple nothing || true", LOGIN),
    "java": ("java A.java", VALUE),
    "go": ("go run a.go", VALUE),
}


@pytest.mark.parametrize("tool", CLIENTS)
def test_the_usual_tools_trust_the_authority_with_no_flag(keeper, api, tool):
    if not shutil.which(tool, path="/usr/local/bin:/usr/bin"):
        pytest.skip(f"{tool} is not installed")
    command, expected = CLIENTS[tool]
    files = {"A.java": JAVA.replace("URL", URL), "a.go": GO.replace("URL", URL)}
    limits = {"memory_bytes": 1 << 30, "wall_ms": 120_000}
    result = keeper().connect().run(command.replace("URL", URL), files=files, limits=limits, **scope_with())
    result.check()
    assert expected in api.got(), result.stderr.decode()


def test_git_clones_and_pushes_with_the_stand_in_as_its_password(keeper, api, site):
    api.login = LOGIN
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", site / "project"], check=True)
    command = "git clone -q https://me:$TOKEN@api.example.test/git/project && cd project && "
    command += "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m pushed && git push -q origin HEAD:main"
    keeper().connect().run(command, **scope_with()).check()
    assert subprocess.check_output(["git", "-C", site / "project", "log", "--format=%s"]) == b"pushed\n"


@pytest.mark.needs("busybox")
@pytest.mark.parametrize("has_own", [True, False])
def test_in_an_image_the_bundle_has_the_authority_and_the_images_own_or_else_the_hosts(keeper, has_own):
    client = keeper().connect()
    own = [file("etc/ssl/certs/ca-certificates.crt", b"the image's own")] if has_own else []
    Images(client).add("base", image_of(*own, Env=["SSL_CERT_FILE=/elsewhere", "TOKEN=unset"]))
    text = client.run("echo $TOKEN; cat $SSL_CERT_FILE", image="base", **scope_with()).check()
    assert text.startswith("sallyport_")
    assert ("the image's own" in text, certificate()[0].decode() in text) == (has_own, not has_own)
    assert text.count("BEGIN CERTIFICATE") == 2 - has_own


@pytest.fixture
def caller():
    return {"TOKEN": VALUE, "SSL_CERT_FILE": str(certificate()[1])}


@pytest.mark.parametrize("flags", [["--secret", f"TOKEN@{API}"], ["--secret", "TOKEN", "--allow", API]])
def test_standalone_takes_it_from_the_callers_variable(network, resolver, api, caller, flags):
    done = run_cli("run", "--standalone", *flags, "--", "sh", "-c", f"{FETCH}/echo", env=caller, prefix=network.prefix)
    assert (done.returncode, done.stdout[:11], api.got()) == (0, "<sallyport_", [VALUE])


def test_standalone_leaves_it_in_no_file_and_not_in_the_daemons_variables(network, caller):
    arguments = ["run", "--standalone", "--secret", f"TOKEN@{API}", "--", "cat"]
    with start_cli(*arguments, env=caller, prefix=network.prefix) as cli:
        wait_until(lambda: named("cat", descendants(cli.pid)), "the program to start")
        daemon = Path(f"/proc/{named('sallyportd', descendants(cli.pid))[0]}")
        words = (daemon / "cmdline").read_text().replace("=", "\0").split("\0")
        left = list(Path(daemon, "cwd", words[words.index("--config-dir") + 1], "secrets").iterdir())
        variables = (daemon / "environ").read_text()
        cli.communicate(timeout=patience())
    assert (cli.returncode, left, "SSL_CERT_FILE=" in variables, VALUE in variables) == (0, [], True, False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--standalone", "--secret", f"TOKEN={VALUE}"], "never goes on a command line"),
        (["--standalone", "--secret", VALUE], "give a secret's name"),
        (["--standalone", "--secret", "TOKEN", "--allow", API, "--allow", OTHER], "say which hosts"),
        (["--standalone", "--secret", "TOKEN", "--allow", "*:443"], "say which hosts"),
        (["--standalone", "--secret", f"UNSET@{API}"], "empty or not exported"),
        (["--standalone", "--secret", "TOKEN@api.example.test"], "the port is missing"),
        (["--secret", f"TOKEN@{API}"], "the key's grant says"),
    ],
    ids=range(7),
)
def test_a_mistake_in_the_flag_is_named_without_the_value(caller, flags, cause):
    done = run_cli("run", *flags, "--", "true", env=caller)
    assert done.returncode == 125
    assert cause in done.stderr
    assert VALUE not in done.stderr


def test_python_takes_it_from_the_callers_variable_and_leaves_it_in_no_file(network, resolver, api, caller):
    source = f"""
import pathlib, sallyport
from support import programs
with sallyport.Client.standalone(program=programs().daemon, secrets={{"TOKEN": "{API}"}}) as client:
    print(client.run({FETCH + "/ok"!r}, shell=True, allow="{API}", secrets="TOKEN", text=True).stdout)
    pid = client.status()["pid"]
    print(b"TOKEN" in open(f"/proc/{{pid}}/environ", "rb").read())
    config = [word for word in open(f"/proc/{{pid}}/cmdline").read().split("\\0") if "config-dir" in word][0]
    print(list(pathlib.Path(config.partition("=")[2], "secrets").iterdir()))
"""
    paths = {"PYTHONPATH": f"{REPOSITORY}/client/python:{REPOSITORY}/tests"}
    output = subprocess.check_output([*network.prefix, sys.executable, "-c", source], env=os.environ | caller | paths)
    assert (output, api.got()) == (b"ok\nFalse\n[]\n", [VALUE])


OWN_SERVER = """
import os, socket, sys
server = socket.create_server(("127.0.0.1", 8080))
tunnel = socket.create_connection(("127.0.0.1", 3128))
if sys.argv[1] == "/":
    tunnel.sendall(b"CONNECT 127.0.0.1:8080 HTTP/1.1\\r\\n\\r\\n")
    tunnel.recv(999)
token = os.environ["TOKEN"]
tunnel.sendall(f"GET {sys.argv[1]} HTTP/1.1\\r\\nHost: 127.0.0.1:8080\\r\\nAuthorization: {token}\\r\\n\\r\\n".encode())
for line in iter(server.accept()[0].makefile().readline, "\\n"):
    print(line or sys.exit("the head is cut short"))
"""


@pytest.mark.parametrize("target", ["/", "http://127.0.0.1:8080/"], ids=["tunnel", "url"])
def test_a_secret_for_a_loopback_address_does_not_go_to_the_sandboxs_own_server(make_daemon, target):
    daemon = make_daemon(start=False, grant={"hosts": ["a.test:443"], "secrets": {"TOKEN": ["127.0.0.1:8080"]}})
    daemon.set_secret("TOKEN", VALUE)
    command = ["python3", "-c", OWN_SERVER, target]
    heard = daemon.start().connect().run(command, **scope_with(hosts=["a.test:443"])).check()
    assert "Authorization: sallyport_" in heard
