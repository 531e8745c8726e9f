"""A blocking client written from the protocol's description alone, so that the daemon meets a second encoder."""

import base64
import collections
import functools
import itertools
import json
import secrets
import socket
import time

from .keys import run_id
from .waiting import patience

SCOPE_FIELDS = ("limits", "workspace", "workspace_at", "mounts", "root", "network", "syscalls", "cgroup")
SCOPE_FIELDS += ("image", "user", "disk_bytes", "secrets", "hide", "protect", "guard", "cpus")


def b64(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def unb64(text):
    return base64.b64decode(text, validate=True)


class Refusal(Exception):
    """A JSON-RPC error."""

    def __init__(self, error):
        super().__init__(json.dumps(error))
        self.code = error["code"]
        self.message = error["message"]
        self.data = error.get("data", {})
        self.reason = self.data.get("reason")


class Result(dict):
    """A result as it came, with its bytes decoded in attributes."""

    @property
    def stdout(self):
        return unb64(self["stdout"])

    @property
    def stderr(self):
        return unb64(self["stderr"])

    @property
    def files(self):
        return {name: unb64(file["data"]) for name, file in self.get("files", {}).items()}

    def check(self):
        """Asserts that the program exited with 0, and returns its stdout as text."""
        assert (self["outcome"], self["exit_code"]) == ("exited", 0), self
        return self.stdout.decode()

    def __repr__(self):
        brief = {name: self.get(name) for name in ("outcome", "exit_code", "signal", "killed_by", "denied")}
        return f"Result({brief}, stdout={self.stdout[-500:]}, stderr={self.stderr[-2000:]})"


class Run:
    """A `run` call in flight."""

    method = "run"

    def __init__(self, client, envelope):
        self.client = client
        self.envelope = envelope
        self.id = run_id(envelope)
        self.call_id = client.send(self.method, envelope)

    def output(self, stream="stdout"):
        """What has been streamed so far."""
        return bytes(self.client.streamed[self.id, stream])

    def wait_started(self):
        self._read_until(lambda: self.id in self.client.started, "it started")
        return self

    def wait_output(self, text, stream="stdout"):
        self._read_until(lambda: text in self.client.streamed[self.id, stream], f"it wrote {text}")
        return self

    def write(self, data=b"", eof=False):
        return self.client.call("stdin", {"run": self.id, "data": b64(data), "eof": eof})

    def cancel(self):
        return self.client.call("cancel", {"run": self.id})

    def result(self):
        return Result(self.client.wait(self.call_id))

    def refusal(self):
        return self.client.wait_refusal(self.call_id)

    def _read_until(self, condition, what):
        while not condition():
            if self.call_id in self.client.answers:
                raise AssertionError(f"the run ended before {what}: {self.result()}")
            self.client.receive()


class Session:
    """An open session, on one connection. `opening` is the answer to `open`."""

    def __init__(self, client, opening):
        self.client = client
        self.opening = opening
        self.id = opening["session"]
        for name in ("envelope", "start", "run", "refused", "hold", "act", "act_refused"):
            setattr(self, name, functools.partial(getattr(client, name), session=self.id))

    def on(self, client):
        return Session(client, self.opening)

    def tool(self, *argv, **fields):
        return self.run([str(argument) for argument in argv], builtin=True, **fields)

    def detach(self, command, **fields):
        return self.run(command, detach=True, **fields)["run"]

    def close(self):
        return self.act("close")


class Client:
    """One connection. `scope` holds defaults for the scope of each request."""

    def __init__(self, path, key=None, scope=None):
        self.key = key
        self.scope = scope or {}
        self.answers = {}
        self.started = set()
        self.streamed = collections.defaultdict(bytearray)
        self._ids = itertools.count(1)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(patience(60))
        self._lines = self.socket.makefile("rb")

    def close(self):
        self._lines.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send_raw(self, data):
        self.socket.sendall(data)

    def send(self, method, params=None):
        """Makes a call without waiting for its answer, and returns its id."""
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method}
        if params is not None:
            message["params"] = params
        self.send_raw(json.dumps(message).encode() + b"\n")
        return message["id"]

    def receive(self):
        """Reads, files and returns one message. Raises EOFError once the daemon has hung up."""
        try:
            line = self._lines.readline()
        except ConnectionResetError:
            line = b""
        if not line.endswith(b"\n"):
            raise EOFError("the daemon closed the connection")
        message = json.loads(line.decode())
        assert message["jsonrpc"] == "2.0"
        params = message.get("params")
        if "method" not in message:
            assert ("result" in message) != ("error" in message)
            self.answers[message["id"]] = message
        elif message["method"] == "started":
            self.started.add(params["run"])
        elif message["method"] == "output":
            self.streamed[params["run"], params["stream"]] += unb64(params["data"])
        return message

    def wait(self, call_id):
        """The result of a call; raises its Refusal. A message too broken to have an id is answered under None."""
        while call_id not in self.answers:
            self.receive()
        answer = self.answers.pop(call_id)
        if "error" in answer:
            raise Refusal(answer["error"])
        return answer["result"]

    def wait_refusal(self, call_id):
        try:
            result = self.wait(call_id)
        except Refusal as refusal:
            return refusal
        raise AssertionError(f"expected a refusal, got {str(result)[:2000]}")

    def call(self, method, params=None):
        return self.wait(self.send(method, params))

    def call_refused(self, method, params=None):
        return self.wait_refusal(self.send(method, params))

    @functools.cached_property
    def hello(self):
        return self.call("hello")

    def payload(self, command, **fields):
        """A request for `command`: an argv, or a string for `sh -c`.

        Each keyword is a field of the scope or of the task. `stdin` and the values of `files` may be plain bytes or
        text, and `root` a Path.
        """
        beside = {name: fields.pop(name) for name in ("session", "detach", "pair") if name in fields}
        inherited = {} if beside.keys() - {"pair"} else self.scope
        scope = inherited | {name: fields.pop(name) for name in SCOPE_FIELDS if name in fields}
        task = {"argv": ["sh", "-c", command] if isinstance(command, str) else command, **fields}
        if "stdin" in task:
            task["stdin"] = b64(task["stdin"])
        if "files" in task:
            task["files"] = {
                name: file if isinstance(file, dict) else {"data": b64(file)} for name, file in task["files"].items()
            }
        return self.with_header({"task": task} | ({"scope": scope} if scope else {}) | beside)

    def with_header(self, fields):
        now = int(time.time())
        header = {
            "version": 1,
            "key": self.key.id,
            "audience": self.hello["audience"],
            "nonce": secrets.token_hex(16),
            "issued_at": now,
            "expires_at": now + 240,
        }
        return json.loads(json.dumps(header | fields, default=str))

    def action(self, action, **fields):
        """The envelope of an action on a session."""
        return self.key.sign(self.with_header({"action": action, **fields}))

    def act(self, action, **fields):
        return self.call("session", self.action(action, **fields))

    def act_refused(self, action, **fields):
        return self.call_refused("session", self.action(action, **fields))

    def open(self, **fields):
        """A session. Each keyword is a field of its scope or of the action."""
        scope = self.scope | {name: fields.pop(name) for name in SCOPE_FIELDS if name in fields}
        return Session(self, self.act("open", scope=scope, **fields))

    def envelope(self, command, **fields):
        return self.key.sign(self.payload(command, **fields))

    def submit(self, envelope):
        return Run(self, envelope)

    def start(self, command, **fields):
        return self.submit(self.envelope(command, **fields))

    def run(self, command, **fields):
        return self.start(command, **fields).result()

    def refused(self, command, **fields):
        return self.start(command, **fields).refusal()

    def hold(self, **fields):
        """A run that is known to be executing, and that lasts until `write(eof=True)` or `cancel()`."""
        run = self.start("echo holding; exec cat", stream_stdin=True, stream_output=True, **fields)
        return run.wait_output(b"holding\n")
