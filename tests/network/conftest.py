"""Every daemon here runs in a network that its test made, with no route to any other."""

import contextlib

import pytest
from secret_server import BOUND, OTHER, VALUE, EchoServer

from support import IS_ROOT
from support.host import is_installed
from support.network import OWN, PRIVATE, PUBLIC, PUBLIC_IPV6, Network
from support.servers import Resolver, Server, WebServer, certificate

GRANTED_HOSTS = ("*.example.test", "localhost", "127.0.0.1", OWN, PRIVATE, PUBLIC, f"[{PUBLIC_IPV6}]")
GRANT = {
    "hosts": [f"{host}:{port}" for host in GRANTED_HOSTS for port in (7, 80, 443)],
    "ports": {"connect": [7, 80], "bind": [8080]},
}


@pytest.fixture
def network():
    if not IS_ROOT or not is_installed("ip"):
        pytest.skip("needs root and ip, to make network namespaces")
    with Network() as made:
        yield made


@pytest.fixture
def resolver(network):
    with Resolver(network.world) as running:
        yield running


@pytest.fixture
def site(folder):
    (folder / "hello").write_text("hello\n")
    return folder


@pytest.fixture
def web(network, site):
    with WebServer(network.world, 80, site) as running:
        yield running


@pytest.fixture
def secure_web(network, site):
    with WebServer(network.world, 443, site, tls=True) as running:
        yield running


@pytest.fixture
def serve(network):
    """Starts a support.servers.Server: serve(port, handle), or with `on=network.host` beside the daemon."""
    with contextlib.ExitStack() as cleanup:
        yield lambda port, handle, on=network.world: cleanup.enter_context(Server(on, port, handle))


@pytest.fixture
def make_daemon(network, resolver, make_daemon):
    return lambda **options: make_daemon(**{"prefix": network.prefix, "grant": GRANT} | options)


@pytest.fixture
def proxied(client):
    """Runs a command in mode `proxy` with these rules, and with the servers' certificate in ca.pem."""

    def run(command, *hosts, files=None, **fields):
        files = {"ca.pem": certificate()[0]} | (files or {})
        return client.run(command, network={"mode": "proxy", "hosts": hosts}, files=files, **fields)

    return run


@pytest.fixture
def api(network, site):
    with EchoServer(network.world, 443, site) as running:
        yield running


@pytest.fixture
def plain_api(network, site):
    with EchoServer(network.world, 80, site, tls=False) as running:
        yield running


@pytest.fixture
def keeper(make_daemon):
    """A daemon that trusts the servers, and has the secrets TOKEN, bound to BOUND, and SECOND, bound to OTHER."""

    def make(roots=None, **options):
        grant = GRANT | {"secrets": {"TOKEN": BOUND, "SECOND": [OTHER]}}
        daemon = make_daemon(grant=grant, env={"SSL_CERT_FILE": str(roots or certificate()[1])}, start=False, **options)
        daemon.set_secret("TOKEN", VALUE + "\n")
        daemon.set_secret("SECOND", "the second one")
        daemon.start()
        return daemon

    return make


SCRIPT_PRELUDE = r"""
import socket, threading, time
def dial(first=b""):
    connection = socket.create_connection(("127.0.0.1", 3128), timeout=20)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(first)
    return connection
def rest(connection):
    return connection.makefile("rb").read()
def ask(request):
    connection = dial(request)
    connection.shutdown(socket.SHUT_WR)
    return rest(connection)
def tunnel(target):
    connection = dial(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    assert connection.recv(39) == b"HTTP/1.1 200 Connection established\r\n\r\n"
    return connection
def direct(host, port):
    return socket.create_connection((host, port), timeout=20)
def exchange(connection, data):
    def send():
        try:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
        except OSError:
            pass
    threading.Thread(target=send).start()
    return rest(connection)
def ping(host, port):
    try:
        return exchange(direct(host, port), b"ping").decode()
    except OSError as error:
        return type(error).__name__
def own_server(port):
    listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    def serve():
        while connection := listener.accept()[0]:
            rest(connection), connection.sendall(b"own"), connection.close()
    threading.Thread(target=serve, daemon=True).start()
"""


@pytest.fixture
def script():
    """The argv for Python source that speaks to the proxy by hand, with the functions above."""
    return lambda source: ["/usr/bin/python3", "-SIc", SCRIPT_PRELUDE + source]


@pytest.fixture
def ask(proxied, script):
    """Sends each request on a connection of its own, and gives all that came back on each, and the result."""

    def run(requests, *hosts):
        source = "for line in open('requests'): print(ask(bytes.fromhex(line)).hex())"
        result = proxied(script(source), *hosts, files={"requests": "\n".join(each.hex() for each in requests)})
        return [bytes.fromhex(line) for line in result.check().splitlines()], result

    return run
