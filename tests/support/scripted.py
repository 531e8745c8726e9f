"""A stand-in for sallyportd that says what a test tells it to, for answers that the real one cannot be made to give."""

import json
import socket
import threading

from .keys import Key
from .programs import run_cli

EXITED = {"outcome": "exited", "exit_code": 0, "stdout": "", "stderr": ""}


def result(**fields):
    return {"result": EXITED | fields}


def refusal(reason, message="no", **data):
    return {"error": {"code": -32000, "message": message, "data": {"reason": reason, **data}}}


class ScriptedDaemon:
    """Answers `hello` itself and each other call with the next of `answers`. Bytes are sent as they are."""

    def __init__(self, folder):
        self.socket = folder / "scripted.socket"
        self.key = Key()
        self.key_file = folder / "private/client.key"
        self.key_file.parent.mkdir()
        self.key_file.touch(0o600)
        self.key_file.write_bytes(self.key.private_pem)
        self.calls = []

    def cli(self, answers, *arguments, **options):
        """Runs `sallyport` against it; `calls` then holds what was asked."""
        self.calls = []
        self.socket.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.socket))
            listener.listen()
            server = threading.Thread(target=self._serve, args=(listener, list(answers)), daemon=True)
            server.start()
            env = {"SALLYPORT_SOCKET": self.socket, "SALLYPORT_KEY": self.key_file}
            try:
                return run_cli(*arguments, env=env, **options)
            finally:
                listener.shutdown(socket.SHUT_RDWR)
                server.join()

    def _serve(self, listener, answers):
        try:
            connection, _ = listener.accept()
        except OSError:  # the client ended without connecting
            return
        with connection, connection.makefile("rb") as lines:
            for line in lines:
                call = json.loads(line)
                if call["method"] == "hello":
                    answer = {"result": {"protocol": 1, "audience": "scripted"}}
                else:
                    self.calls.append(call)
                    if not answers:
                        return
                    answer = answers.pop(0)
                if not isinstance(answer, bytes):
                    answer = json.dumps({"jsonrpc": "2.0", "id": call["id"]} | answer).encode() + b"\n"
                connection.sendall(answer)
