"""Stands between a client and a daemon, to change messages and to break the connection at a chosen one."""

import contextlib
import json
import socket
import threading


class Cut(Exception):
    """Raised by a rule: pass on this share of the message and hang up. `hold` leaves the daemon's side open."""

    def __init__(self, share=0.0, hold=False):
        self.share = share
        self.hold = hold


class Relay:
    """`rule(message)` sees every message of either side, and may change it in place. `calls` has the client's."""

    def __init__(self, path, target, rule):
        self.socket = path
        self.calls = []
        self.connections = 0
        self._target = target
        self._rule = rule
        self._held = []
        self._sockets = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def envelopes(self):
        return [call["params"] for call in self.calls if call["method"] == "run"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._hang_up(self._listener)
        self._acceptor.join()
        for each in (self._listener, *self._sockets):
            self._hang_up(each)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, daemon = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [client, daemon]
                self.connections += 1
                if daemon.connect_ex(str(self._target)):
                    self._hang_up(client)
                    continue
                for ends in ((client, daemon), (daemon, client)):
                    threading.Thread(target=self._pass_on, args=(*ends, client, daemon), daemon=True).start()

    def _pass_on(self, source, sink, client, daemon):
        with contextlib.suppress(OSError), source.makefile("rb") as lines:
            for line in lines:
                message = json.loads(line)
                if source is client:
                    self.calls.append(message)
                try:
                    self._rule(message)
                except Cut as cut:
                    if cut.hold:
                        self._held.append(daemon)
                    if sink is daemon:  # first, so that the client cannot hear an answer
                        self._hang_up(client)
                    sink.sendall(line[: int(len(line) * cut.share)])
                    break
                sink.sendall(json.dumps(message).encode() + b"\n")
        self._hang_up(client)
        if daemon not in self._held:
            self._hang_up(daemon)

    @staticmethod
    def _hang_up(connection):
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
