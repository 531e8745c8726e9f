"""A server that shows what it was sent, and answers in each way that HTTP has."""

import base64
import http.server
import ssl
import subprocess
import threading
import time
import urllib.parse

from support.network import PUBLIC
from support.servers import Server, certificate
from support.waiting import patience

VALUE = "tok-8Zq1/real+value.of-the_secret"
API, OTHER = "api.example.test:443", "other.example.test:443"
BOUND = [API, f"{PUBLIC}:443", f"{PUBLIC}:80", "plain.example.test:80"]


def scope_with(*secrets, hosts=(*BOUND, OTHER)):
    return {"network": {"mode": "proxy", "hosts": hosts}, "secrets": secrets or ["TOKEN"]}


def frame(first, payload):
    size = len(payload)
    if size < 126:
        return bytes([first, size]) + payload
    length = b"\x7e" + size.to_bytes(2) if size < 1 << 16 else b"\x7f" + size.to_bytes(8)
    return bytes([first]) + length + payload


class Handler(http.server.SimpleHTTPRequestHandler):
    """The path's first name chooses a method of this class. Any other path is a file, or a repository."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        self.body = self.read_body()
        self.server.bodies.append(self.body)
        self.echo = ",".join(self.headers.get_all("Authorization", ())).encode()
        name, _, self.argument = self.path.lstrip("/").partition("/")
        getattr(self, f"answer_{name.partition('?')[0]}", super().do_GET)()

    do_POST = do_GET

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := self.read_chunk_size():
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def read_chunk_size(self):
        if not (line := self.rfile.readline()):
            raise ConnectionAbortedError
        return int(line, 16)

    def head(self, code=200, **fields):
        self.send_response(code)
        for name, value in fields.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def whole(self, body, code=200, **fields):
        self.head(code, Content_Length=len(body), **fields)
        self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def answer_ok(self):
        self.whole(b"ok")

    def answer_echo(self):
        self.whole(b"<" + self.echo + b">", X_Echo=self.echo.decode())

    def answer_remembered(self):
        self.whole(" ".join(str(fields["Authorization"]) for _, fields in self.server.requests).encode())

    def answer_encoded(self):
        self.whole(base64.b64encode(b"." * int(self.argument) + self.echo.split()[-1] + b"."))

    def answer_large(self):
        self.whole((b"." * 9973 + self.echo) * 300)

    def answer_chunks(self):
        """One byte in each chunk, and then in a trailer."""
        self.head(Transfer_Encoding="chunked")
        for byte in self.echo:
            self.chunk(bytes([byte]))
        self.wfile.write(b"0\r\nX-Last: %s\r\n\r\n" % self.echo)

    def answer_slow(self):
        """Falls silent in the middle of the value."""
        self.head(Content_Length=len(self.echo))
        self.wfile.write(self.echo[:15])
        time.sleep(0.3)
        self.wfile.write(self.echo[15:])

    def answer_closing(self):
        self.head(Connection="close")
        self.wfile.write(self.echo)
        self.connection.unwrap()

    def answer_cut(self):
        self.head(Content_Length=1 << 20)
        self.wfile.write(b"." * 1000 + self.echo[:-3])
        self.close_connection = True

    def answer_raw(self):
        """Sends `server.raw` as it is, and then hangs up with no close_notify."""
        self.wfile.write(self.server.raw)
        self.close_connection = True

    def answer_hints(self):
        self.head(103, X_Early=self.echo.decode())
        self.answer_ok()

    def answer_twice(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok" * 2)

    def answer_events(self):
        """The second event waits until the first has been seen, which a request for /seen says."""
        self.head(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        self.chunk(b"data: %s%s" % (self.echo, urllib.parse.unquote_to_bytes(self.argument)))
        assert self.server.seen.wait(patience(20))
        self.chunk(b"data: last\n\n")
        self.chunk(b"")

    def answer_seen(self):
        self.server.seen.set()
        self.answer_ok()

    def answer_redirect(self):
        self.whole(b"", 302, Location=f"https://{self.argument}/ok")

    def answer_socket(self):
        """Echoes the field whole, in two fragments with a ping between them, and in a large frame; then a message."""
        self.head(101, Upgrade="websocket", Connection="Upgrade", X_Echo=self.echo.decode())
        parts = [(0x81, self.echo), (0x01, self.echo[:12]), (0x89, self.echo), (0x80, self.echo[12:])]
        for first, payload in [*parts, (0x82, (b"." * 9973 + self.echo) * 30)]:
            self.wfile.write(frame(first, payload))
        self.wfile.write(frame(0x81, self.rfile.read(11)[6:]) + frame(0x88, b""))
        self.close_connection = True

    def answer_git(self):
        if self.headers["Authorization"] != self.server.login:
            return self.whole(b"", 401, WWW_Authenticate='Basic realm="git"')
        path, _, query = self.argument.partition("?")
        variables = {"GIT_PROJECT_ROOT": self.directory, "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": "/" + path}
        variables |= {"REQUEST_METHOD": self.command, "QUERY_STRING": query, "REMOTE_USER": "someone"}
        variables["CONTENT_TYPE"] = self.headers["Content-Type"] or ""
        answer = subprocess.check_output(["/usr/bin/git", "http-backend"], input=self.body, env=variables)
        head, _, body = answer.partition(b"\r\n\r\n")
        return self.whole(body, **dict(line.split(": ") for line in head.decode().splitlines()))


class EchoServer(Server):
    """`requests` has each path with its fields, and `bodies` each body. `pem` holds a certificate with its key."""

    def __init__(self, namespace, port, folder, tls=True, pem=None):
        self.folder, self.requests, self.bodies, self.context = str(folder), [], [], None
        self.seen, self.login, self.raw = threading.Event(), None, b""
        if tls:
            self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.context.load_cert_chain(pem or certificate()[1])
        super().__init__(namespace, port, self._speak)

    def _speak(self, connection):
        with self.context.wrap_socket(connection, server_side=True) if self.context else connection as stream:
            Handler(stream, ("", 0), self, directory=self.folder)

    def got(self, field="Authorization"):
        return [fields[field] for _, fields in self.requests]
