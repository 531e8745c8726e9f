"""`sallyport mcp` with --guard and --secret, as docs/mcp.md configures it."""

import http.server
import subprocess
import threading

import pytest

from support import IS_ROOT, ORDINARY_UID

pytestmark = [pytest.mark.release_only, pytest.mark.cgroup]
VALUE = "the-real-value-of-the-token"


class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.got.append(self.headers["Authorization"])
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nyou sent " + self.headers["Authorization"].encode())


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Echo) as running:
        running.got, running.address = [], f"127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.05], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def project(folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / ".env").write_text(VALUE)
    if IS_ROOT:
        subprocess.run(["chown", "-R", f"{ORDINARY_UID}:{ORDINARY_UID}", folder], check=True)
    return folder


@pytest.fixture(params=[[], ["--session"]], ids=["runs", "session"])
def guarded(request, make_agent, server, project):
    flags = ["--workspace", project, "--guard", "--secret", f"TOKEN@{server.address}"]
    return make_agent("--standalone", *request.param, *flags, env={"TOKEN": VALUE})


def test_the_agent_uses_the_token_and_never_sees_it(guarded, server):
    result = guarded.run(command=f'env; curl -sS -H "Authorization: $TOKEN" http://{server.address}/')
    assert (result["isError"], server.got) == (False, [VALUE])
    assert "you sent sallyport_" in result["text"]
    assert VALUE not in result["text"] + str(guarded.ask("list"))


@pytest.mark.parametrize("narrowed", [{}, {"hosts": []}, {"workspace": "overlay"}], ids=str)
def test_the_guard_holds_however_a_call_is_narrowed(guarded, project, narrowed):
    text = guarded.run(command="cat .env; touch .git/hooks/pre-commit", **narrowed)["text"]
    assert ".env: Permission denied" in text
    assert "Read-only file system" in text
    assert not (project / ".git/hooks/pre-commit").exists()


def test_a_call_can_do_without_the_workspace(guarded):
    assert not guarded.run(command="test ! -e .env", workspace="none")["isError"]


def test_a_calls_own_files_get_no_further(guarded, project):
    assert guarded.run(command="true", files={".git/hooks/pre-commit": "#!/bin/sh"})["isError"]
    assert guarded.run(command="true", files={".env": "replaced"})["isError"]
    assert VALUE not in guarded.run(command="true", collect=[".env"])["text"]
    assert ((project / ".env").read_text(), (project / ".git/hooks/pre-commit").exists()) == (VALUE, False)


@pytest.mark.parametrize("guarded", [["--session"]], indirect=True)
def test_a_sessions_file_tools_get_no_further(guarded, project):
    assert "Permission denied" in guarded.call("read_file", path=".env")["text"]
    assert guarded.call("write_file", path=".git/hooks/pre-commit", text="#!/bin/sh")["isError"]
    assert not guarded.call("write_file", path="notes", text="kept")["isError"]
    assert (project / "notes").read_text() == "kept"
