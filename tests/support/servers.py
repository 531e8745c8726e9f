"""Mock servers for a support.network.Network. Each runs in threads of the test and records what reached it."""

import contextlib
import datetime
import fcntl
import functools
import http.server
import ipaddress
import socket
import ssl
import struct
import termios
import threading

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .host import session_folder
from .network import PUBLIC
from .waiting import wait_until

TYPE_OF_VERSION = {4: 1, 6: 28}


class _Service:
    def __init__(self, bound):
        self.socket = bound
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(OSError):  # it wakes the thread even where it fails, as on UDP
            self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()


class Resolver(_Service):
    """A name has the addresses in `names`, or else PUBLIC. None there is silence; a function is asked each time.

    `delays` gives the seconds by which the answers of a record type are late.
    """

    def __init__(self, namespace):
        self.names, self.queries, self.delays = {}, [], {}
        bound = namespace.socket(kind=socket.SOCK_DGRAM)
        bound.bind((PUBLIC, 53))
        super().__init__(bound)

    def serve(self):
        while (received := self.socket.recvfrom(512))[0]:
            if not (answer := self.answer(received[0])):
                continue
            if delay := self.delays.get(int.from_bytes(received[0][-4:-2], "big")):
                threading.Timer(delay, self.socket.sendto, [answer, received[1]]).start()
            else:
                self.socket.sendto(answer, received[1])

    def answer(self, query):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3], "big")
        self.queries.append(name)
        known = self.names.get(name, [PUBLIC])
        if known is None:
            return None
        known = [ipaddress.ip_address(address) for address in (known(kind) if callable(known) else known)]
        found = [address.packed for address in known if TYPE_OF_VERSION[address.version] == kind]
        records = b"".join(struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(packed)) + packed for packed in found)
        flags = 0x8180 if known else 0x8183
        return query[:2] + struct.pack("!5H", flags, 1, len(found), 0, 0) + query[12 : at + 5] + records


class Server(_Service):
    """Calls `handle(connection)` in a thread for each connection. `reached` lists the address that each came to."""

    def __init__(self, namespace, port, handle):
        self.handle, self.reached = handle, []
        super().__init__(namespace.listen(port))

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                connection = self.socket.accept()[0]
                self.reached.append(connection.getsockname()[0].removeprefix("::ffff:"))
                threading.Thread(target=self._handle, args=[connection], daemon=True).start()

    def _handle(self, connection):
        with connection, contextlib.suppress(OSError):
            self.handle(connection)


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


def reset(connection):
    """Closes it with a reset, once all that was sent has arrived."""
    wait_until(lambda: fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)) == bytes(4), "delivery")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


@functools.cache
def certificate(name="*.example.test", days=1):
    """A self-signed one for the names in example.test and for PUBLIC, as PEM, and a file of it and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Test servers")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address(PUBLIC))]
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - 2 * day, now + days * day)
    builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    path = session_folder() / f"server-{x509.random_serial_number()}.pem"
    plain = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(pem + key.private_bytes(*plain))
    return pem, path


class _Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        self.server.requests.append((self.requestline, self.headers))

    def log_message(self, *_):
        pass


class WebServer(Server):
    """Serves a folder. `requests` lists each request line with its header fields."""

    def __init__(self, namespace, port, folder, tls=False):
        self.folder, self.requests, self.context = folder, [], None
        if tls:
            self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.context.load_cert_chain(certificate()[1])
        super().__init__(namespace, port, self._speak)

    def _speak(self, connection):
        with self.context.wrap_socket(connection, server_side=True) if self.context else connection as stream:
            _Handler(stream, ("", 0), self, directory=self.folder)
