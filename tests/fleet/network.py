"""A plain client of a test's NATS server, and a wire to it that can be cut or made to misbehave."""

import base64
import contextlib
import itertools
import json
import re
import socket
import struct
import threading

from fleets import NAME

from support import patience

FRAME = struct.Struct(">BBQQQQQ")  # version, kind, sender, channel, offset, received, limit
OPEN = 0
BUCKET = f"sallyport_{NAME}"


class Nats:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), patience(10))
        self.lines = self.socket.makefile("rb")
        self.numbers = itertools.count(1)
        self.socket.sendall(b'CONNECT {"verbose": false}\r\n')

    def close(self):
        self.lines.close()
        self.socket.close()

    def subscribe(self, subject):
        self.socket.sendall(f"SUB {subject} {next(self.numbers)}\r\n".encode())

    def publish(self, subject, data, reply=""):
        self.socket.sendall(f"PUB {subject} {reply} {len(data)}\r\n".encode() + data + b"\r\n")

    def receive(self, subject):
        while True:
            words = self.lines.readline().split()
            if words[0] == b"PING":
                self.socket.sendall(b"PONG\r\n")
            elif words[0] == b"MSG":
                data = self.lines.read(int(words[-1]) + 2)[:-2]
                if words[1].decode() == subject:
                    return data

    def ask(self, subject, data=b""):
        reply = f"test.{next(self.numbers)}"
        self.subscribe(reply)
        self.publish(subject, data, reply)
        return json.loads(self.receive(reply))

    def claim(self, run_id):
        """None if the id is free."""
        query = json.dumps({"last_by_subj": f"$KV.{BUCKET}.{run_id}"}).encode()
        data = self.ask(f"$JS.API.STREAM.MSG.GET.KV_{BUCKET}", query).get("message", {}).get("data")
        return json.loads(base64.b64decode(data)) if data else None

    def presence(self):
        self.subscribe(f"sallyport.{NAME}.presence")
        return json.loads(self.receive(f"sallyport.{NAME}.presence"))

    def call_host(self, address, *lines):
        """Writes (kind, message) lines to a new channel as a gateway would, and returns the host's answer."""
        number = next(self.numbers)
        inbox = f"sallyport.{NAME}.gateway.{number:016x}.0"
        text = b"".join(kind + json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n" for kind, message in lines)
        self.subscribe(inbox)
        self.publish(
            f"sallyport.{NAME}.host.{address:016x}.0", FRAME.pack(1, OPEN, number, number, 0, 0, 1 << 19) + text
        )
        stream = b""
        while not (answer := re.search(rb"^A(.*)\n", stream, re.MULTILINE)):
            frame = self.receive(inbox)
            stream = stream[: FRAME.unpack_from(frame)[4]] + frame[FRAME.size :]
        return json.loads(b"{" + answer[1])


class Wire:
    """Relays to a server. `alter(subject, data)` returns what is published in a message's place, or None to drop it."""

    def __init__(self, server):
        self.port = server.port
        self.alter = lambda subject, data: data
        self.is_cut = False
        self.greetings = []  # for each of the next connections, the lines that it gets in place of the server
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.flags = ["--nats", f"nats://127.0.0.1:{self.listener.getsockname()[1]}"]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self.listener.accept()[0],), daemon=True).start()

    def _greet(self, near, greeting):
        with near, contextlib.suppress(OSError):
            for line in greeting:
                near.sendall(line + b"\r\n")
                near.recv(1 << 16)
            near.recv(1)

    def _serve(self, near):
        if self.greetings:
            self._greet(near, self.greetings.pop())
            return
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._copy_down, args=(far, near), daemon=True).start()
            with near.makefile("rb") as lines:
                for line in lines:
                    message = self._take_message(line, lines) if line.startswith((b"PUB ", b"HPUB ")) else line
                    if not self.is_cut:
                        far.sendall(message)
            far.shutdown(socket.SHUT_RDWR)

    def _take_message(self, line, lines):
        words = line.split()
        data = self.alter(words[1].decode(), lines.read(int(words[-1]) + 2)[:-2])
        return b"" if data is None else b" ".join([*words[:-1], b"%d\r\n" % len(data)]) + data + b"\r\n"

    def _copy_down(self, far, near):
        with contextlib.suppress(OSError):
            while data := far.recv(1 << 16):
                if not self.is_cut:
                    near.sendall(data)
            near.shutdown(socket.SHUT_RDWR)
