"""The command line and the Python package, today's and each release's, through a gateway."""

import concurrent.futures
import json
import subprocess
import sys
import urllib.request

import pytest
from compatibility.conftest import release  # noqa: F401 (a fixture)
from fleets import Program, free_port

import sallyport
from support import CGROUP_VERSION, REPOSITORY, patience, programs, run_cli
from support.programs import clean_environment

pytestmark = pytest.mark.skipif(CGROUP_VERSION is None, reason="needs a cgroup to delegate")


def batch_through(gateway, **options):
    lines = "".join(json.dumps({"task": {"argv": ["sh", "-c", f"sleep 0.02; echo {n}"]}}) + "\n" for n in range(30))
    done = gateway.cli("batch", "-", input=lines, **options)
    assert done.returncode == 0, done
    return [json.loads(line)["result"] for line in done.stdout.splitlines()]


def test_verify_takes_a_folder_of_host_keys(fleet, gateway, folder):
    results = {fleet.signer(result): result for result in batch_through(gateway)}
    assert len(results) == 2
    for host, result in results.items():
        (folder / host.name).write_text(json.dumps(result))
        assert (
            f"signed by the host {host.name}," in run_cli("verify", folder / host.name, "--key", fleet.host_keys).stdout
        )
    session = gateway.cli("session", "open").stdout.strip()
    gateway.cli("exec", session, "--", "true")
    chain = gateway.cli("session", "receipts", session).stdout
    assert "with no gap" in run_cli("verify", "-", "--key", fleet.host_keys, input=chain).stdout

    (fleet.host_keys / "host0.pub").rename(fleet.host_keys / "host0.old")
    done = run_cli("verify", folder / "host0", "--key", fleet.host_keys)
    assert (done.returncode, "none of the 1 trusted hosts' keys" in done.stderr) == (1, True)
    renamed = results[fleet.hosts[0]]
    renamed["receipt"]["signatures"][0]["keyid"] = fleet.hosts[1].key_id
    done = run_cli("verify", "-", "--key", fleet.host_keys, input=json.dumps(renamed))
    assert (done.returncode, "the signature does not hold" in done.stderr) == (1, True)
    assert "must hold 1 to" in run_cli("verify", folder / "host1", "--key", folder).stderr


def test_python_checks_receipts_against_a_folder_or_against_hello(fleet, gateway, folder):
    def run_on_both(client):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return list(pool.map(lambda _: client.run(["sleep", "0.05"]), range(6)))

    with sallyport.Client(socket=gateway.socket, key=fleet.key_file) as client:
        receipts = [result.verify() for result in run_on_both(client)]
    receipts = {fleet.signer({"receipt": receipt.envelope}).name: receipt for receipt in receipts}
    assert len(receipts) == 2
    with sallyport.Client(socket=gateway.socket, key=fleet.key_file, receipt_key=fleet.host_keys) as client:
        assert [result.returncode for result in run_on_both(client)] == [0] * 6
        with client.session() as session:
            session.run(["true"], check=True)
            assert len(session.verify().receipts) == 2

    (fleet.host_keys / "host0.pub").write_bytes(fleet.other_key.public_pem)
    receipts["host1"].verify(fleet.host_keys)
    with pytest.raises(sallyport.VerificationError, match="none of the 2 trusted"):
        receipts["host0"].verify(fleet.host_keys)
    with pytest.raises(sallyport.SetupError, match="must hold 1 to"):
        receipts["host0"].verify(folder)


def test_a_release_works_unchanged(release, fleet, gateway):  # noqa: F811
    old = {"program": programs(release.build).cli}
    done = gateway.cli("run", "--", "sh", "-c", "cat; exit 3", input="through\n", **old)
    assert (done.returncode, done.stdout) == (3, "through\n")
    assert len({fleet.signer(result) for result in batch_through(gateway, **old)}) == 2
    assert "audience  main" in gateway.cli("status", **old).stdout

    script = """if True:
        import sys, sallyport
        with sallyport.Client(socket=sys.argv[1], key=sys.argv[2]) as client:
            for _ in range(4):
                client.run(["true"], check=True).verify()
            with client.start(["cat"], stdin=sallyport.PIPE) as run:
                run.write(b"echoed")
                print(run.read().data.decode(), sallyport.__file__)
    """
    command = [sys.executable, "-B", "-c", script, gateway.socket, fleet.key_file]
    env = clean_environment({"PYTHONPATH": release.source / "client/python"})
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=patience(), check=False)
    assert (done.stdout, done.stderr) == (f"echoed {release.source}/client/python/sallyport/__init__.py\n", "")


def test_clients_report_a_lost_run(fleet):
    gateway = fleet.start(hosts=1)
    script = "echo started; sleep 60"
    with (
        gateway.start_cli("run", "--", "sh", "-c", script, stdin=subprocess.DEVNULL, text=True) as process,
        sallyport.Client(socket=gateway.socket, key=fleet.key_file) as client,
    ):
        run = client.start(script, shell=True)
        assert (process.stdout.readline(), run.read().data) == ("started\n", b"started\n")
        fleet.hosts[0].daemon.kill()
        assert run.result().outcome == "lost"
        assert (process.wait(patience()), "was lost" in process.stderr.read()) == (125, True)


def test_mcp_works_unchanged(gateway):
    calls = [
        (
            "initialize",
            {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}},
        ),
        ("tools/call", {"name": "run", "arguments": {"command": "echo $((6 * 7)) >kept"}}),
        ("tools/call", {"name": "run", "arguments": {"command": "cat kept"}}),
    ]
    with gateway.start_cli("mcp", "--session", text=True) as server:
        for number, (method, params) in enumerate(calls):
            print(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            answer = json.loads(server.stdout.readline())
        assert "42" in answer["result"]["content"][0]["text"], answer


def test_serve_works_unchanged(fleet, gateway):
    address = f"127.0.0.1:{free_port()}"
    command = [programs().cli, "serve", "--listen", address]
    server = fleet.adopt(Program(command, fleet.folder / "serve.log", "E2B_API_KEY=", gateway.variables())).start()
    headers = {"X-API-Key": server.log().split("E2B_API_KEY=")[1].split()[0], "Content-Type": "application/json"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(method, path, body=None):
        request = urllib.request.Request(
            f"http://{address}{path}", body and json.dumps(body).encode(), headers, method=method
        )
        with opener.open(request, timeout=patience()) as answer:
            return json.loads(answer.read() or "null")

    made = set()
    for count in range(2):
        gateway.wait_sessions(count)
        made.add(ask("POST", "/sandboxes", {"templateID": "base"})["sandboxID"])
    assert [host.daemon.status()["sessions"]["open"] for host in fleet.hosts] == [1, 1]
    assert {each["sandboxID"] for each in ask("GET", "/v2/sandboxes")} == made
    for sandbox in made:
        ask("DELETE", f"/sandboxes/{sandbox}")
    assert ask("GET", "/v2/sandboxes") == []
    server.stop()


def test_the_readme_command_starts_a_fleet_of_two(fleet):
    script = REPOSITORY / "packaging/local-fleet"
    assert "packaging/local-fleet" in (REPOSITORY / "README.md").read_text()
    env = {"SALLYPORT_BUILD": programs().cli.parent}
    task = "sallyport run -- echo through && sallyport status --json"
    done = subprocess.run(
        [script, "sh", "-c", task],
        env=clean_environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=patience(),
        check=False,
    )
    assert done.returncode == 0, done
    word, status = done.stdout.splitlines()
    assert (word, [host["state"] for host in json.loads(status)["hosts"]]) == ("through", ["ready"] * 2)
