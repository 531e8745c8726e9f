"""`sallyport mcp` as an agent meets it, with the official SDK as the client."""

import pytest

from support import CGROUP_VERSION, b64, wait_until

pytestmark = pytest.mark.release_only
NO_CGROUP = ["--no-cgroup"] if CGROUP_VERSION is None else []
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def test_a_standalone_session(make_agent, folder):
    agent = make_agent("--standalone", "--timeout", "20s", *NO_CGROUP, env={"TMPDIR": folder, "XDG_RUNTIME_DIR": None})
    assert agent.ask("server")["name"] == "sallyport"
    assert agent.ask("ping") == {}
    (tool,) = agent.ask("list")["tools"]
    for fact in ("Files in /work last between calls", "no network", "at most 20s"):
        assert fact in tool["description"]

    assert not agent.run(command="cat > kept", stdin="h\u00e9llo", files={"helper.py": "N = 7"})["isError"]
    done = agent.run(code="import helper; print(open('kept').read(), helper.N * 6)", language="python")
    assert done["text"].endswith("--- stdout ---\nh\u00e9llo 42\n")

    done = agent.run(argv=["sh", "-c", "echo oops >&2; exit 3"])
    assert done["isError"]
    assert done["text"].startswith("Exit code 3")
    assert done["text"].endswith("--- stderr ---\noops\n")

    done = agent.run(command="base64 -d > plot.dat; echo text > fake.png", stdin=b64(PNG), collect=["*.dat", "*.png"])
    assert done["content"][1:] == [{"type": "image", "mimeType": "image/png", "data": b64(PNG)}]
    assert "--- file fake.png (5B) ---\ntext\n" in done["text"]

    assert "100000 bytes of binary data" in agent.run(command="head -c 100000 /dev/urandom")["text"]
    assert "timeout: 1m is more than the 20s allowed" in agent.run(command="true", timeout=60)["text"]
    assert agent.ask("finish", agent.ask("start", {}, "other")) == {"thrown": -32602}

    agent.ask("close")
    assert list(folder.iterdir()) == []


def test_calls_overlap_and_cancelling_kills_one(make_agent, daemon):
    agent = make_agent("--socket", daemon.socket, "--key", daemon.key_file, *NO_CGROUP)
    assert "Files do not last" in agent.ask("list")["tools"][0]["description"]
    slow = agent.ask("start", {"argv": ["sleep", "60"]})
    daemon.sandbox_of("sleep")
    assert agent.run(command="echo meanwhile")["text"].endswith("meanwhile\n")
    agent.ask("cancel", slow)
    wait_until(lambda: daemon.status()["outcomes"].get("cancelled") == 1, "the run to be killed")
    assert agent.ask("ping") == {}  # a reply to the cancelled call would be among the SDK's complaints by now
