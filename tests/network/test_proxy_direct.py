"""A program that knows no proxy resolves and connects as usual, under the same checks."""

import hashlib
import os

import pytest

from support import MIB, patience
from support import network as net
from support.servers import client_hello, echo, reset

ECHO = "a.example.test:7"


def counts(result):
    return [(entry["host"], entry["allowed"], entry["count"]) for entry in result["network"]["destinations"]]


def test_an_allowed_name_is_reached_and_recorded(make_daemon, daemon_uid, script, serve, resolver):
    server = serve(7, echo)
    scope = {"mode": "proxy", "hosts": [ECHO]}
    result = make_daemon(uid=daemon_uid).connect().run(script("print(ping('A.example.test', 7))"), network=scope)
    assert (result.check(), result.stderr, result["denied"]) == ("ping\n", b"", [])
    (entry,) = result["network"]["destinations"]
    assert (entry["host"], entry["bytes_sent"], entry["bytes_received"]) == (ECHO, 4, 4)
    assert (server.reached, set(resolver.queries)) == ([net.PUBLIC], {"a.example.test"})


def test_an_allowed_address_is_reached_in_either_family(proxied, script, serve):
    server = serve(7, echo)
    source = f"print(ping('{net.PRIVATE}', 7), ping('{net.PUBLIC_IPV6}', 7))"
    assert proxied(script(source), f"{net.PRIVATE}:7", f"[{net.PUBLIC_IPV6}]:7").check() == "ping ping\n"
    assert server.reached == [net.PRIVATE, net.PUBLIC_IPV6]


def test_what_no_rule_allows_is_refused_and_named(proxied, script, serve, resolver):
    servers = [serve(7, echo), serve(80, echo)]
    resolver.names["inner.example.test"] = [net.PRIVATE]
    targets = [("b.example.test", 7), ("a.example.test", 80), (net.PUBLIC, 7), (net.PUBLIC_IPV6, 7)]
    targets += [("inner.example.test", 7)]
    result = proxied(script(f"for target in {targets}: print(ping(*target))"), ECHO, "inner.example.test:7")
    assert result.check().split() == ["gaierror"] + ["ConnectionRefusedError"] * 4
    assert result["denied"] == [
        {"host": "b.example.test", "count": 1, "reason": "lookup"},
        {"host": "a.example.test:80", "count": 1},
        {"host": f"{net.PUBLIC}:7", "count": 1},
        {"host": f"[{net.PUBLIC_IPV6}]:7", "count": 1},
        {"host": "inner.example.test:7", "count": 1, "reason": "address", "rule": f"{net.PRIVATE}:7"},
    ]
    assert [server.reached for server in servers] == [[], []]
    assert set(resolver.queries) == {"inner.example.test"}


def test_the_command_line_names_the_flag_for_a_refused_look_up(daemon, script):
    done = daemon.cli("run", "-n", "--allow", ECHO, "--", *script("ping('b.example.test', 7); exit(1)"))
    assert "b.example.test (--allow b.example.test:PORT allows it" in done.stderr


def test_a_look_up_asks_no_server_and_can_be_reversed(proxied, script, resolver):
    source = """
first, again, other = (socket.gethostbyname(f"{name}.example.test") for name in "aab")
print(first == again != other, socket.gethostbyaddr(other)[0])
"""
    result = proxied(script(source), "*.example.test:7")
    assert (result.check(), result["denied"], resolver.queries) == ("True b.example.test\n", [], [])


@pytest.mark.needs("curl")
def test_a_client_may_resolve_the_name_and_then_ask_the_proxy(proxied, web):
    address = "$(getent ahostsv4 a.example.test | awk '{print $1; exit}')"
    command = f"curl -sS -x socks5://127.0.0.1:3128 http://a.example.test/hello && curl -sS http://{address}/hello"
    result = proxied(command, "a.example.test:80")
    assert (result.check(), counts(result)) == ("hello\n" * 2, [("a.example.test:80", True, 2)])
    assert web.requests[1][1]["Host"] == "a.example.test"


def test_the_name_server_outlasts_nonsense(proxied, script, serve):
    serve(7, echo)
    source = r"""
import random
random.seed(1)
query = b"\0\1\1\0\0\1" + bytes(6) + b"\1a\7example\4test\0\0\1\0\1"
sender = socket.socket(type=socket.SOCK_DGRAM)
for turn in range(2000):
    garbled = bytes(random.randrange(256) if random.random() < 0.1 else byte for byte in query)
    sender.sendto(garbled[: random.randrange(2 * len(query))], ("127.0.0.1", 53))
    if turn % 50 == 49:
        assert (answer := ping("a.example.test", 7)) == "ping", (turn, answer)
"""
    result = proxied(script(source), ECHO)
    result.check()
    assert not result["network"]["proxy_failed"]


def test_connect_fails_if_the_server_is_not_there(proxied, script, resolver):
    resolver.names["absent.example.test"] = []
    source = "print(socket.socket().connect_ex(('a.example.test', 7)), ping('absent.example.test', 7))"
    result = proxied(script(source), "*.example.test:7")
    assert (result.check(), result["denied"]) == ("111 ConnectionRefusedError\n", [])
    assert [entry["failed"] for entry in result["network"]["destinations"]] == [1, 1]


def test_a_client_hello_for_another_host_never_reaches_the_server(proxied, script, serve):
    serve(7, echo)
    good, bad = client_hello("a.example.test"), client_hello("b.example.test")
    source = (
        f"print(exchange(direct('a.example.test', 7), {good}) == {good}, exchange(direct('a.example.test', 7), {bad}))"
    )
    result = proxied(script(source), "*.example.test:7")
    assert result.check() == "True b''\n"
    assert result["denied"] == [{"host": "b.example.test:7", "count": 1, "reason": "tls_name"}]


def test_a_server_may_speak_first_and_its_reset_is_passed_on(proxied, script, serve):
    serve(7, lambda connection: (connection.sendall(b"hello"), connection.recv(1), reset(connection)))
    source = """
connection = direct("a.example.test", 7)
print(connection.recv(5))
try:
    exchange(connection, b"x")
except ConnectionResetError:
    print("reset")
"""
    assert proxied(script(source), ECHO).check() == "b'hello'\nreset\n"


@pytest.mark.parametrize("host", [net.PUBLIC, net.PUBLIC_IPV6])
def test_many_connections_carry_both_ways_at_once(proxied, script, serve, host):
    serve(7, echo)
    source = f"""
import concurrent.futures, os
def carry(size):
    data = b"x" + os.urandom(size)
    return exchange(direct("{host}", 7), data) == data
print(all(concurrent.futures.ThreadPoolExecutor(16).map(carry, [{2 * MIB}] * 16)))
"""
    assert proxied(script(source), f"{net.PUBLIC}:7", f"[{net.PUBLIC_IPV6}]:7").check() == "True\n"


def test_more_connections_are_made_than_the_proxy_remembers(proxied, script, serve):
    serve(7, echo)
    source = f"""
kept = direct("a.example.test", 7)
print({{ping("{net.PUBLIC}", 7) for _ in range(2200)}}, exchange(kept, b"still"))
"""
    result = proxied(script(source), ECHO, f"{net.PUBLIC}:7", limits={"wall_ms": int(patience(30) * 1000)})
    assert result.check() == "{'ping'} b'still'\n"
    assert counts(result) == [(ECHO, True, 1), (f"{net.PUBLIC}:7", True, 2200)]


def test_the_tasks_own_server_on_an_allowed_port_does_not_get_in_the_way(make_daemon, script, serve):
    serve(8080, echo)
    hosts = [f"{net.PUBLIC}:8080", f"[{net.PUBLIC_IPV6}]:8080"]
    source = f"own_server(8080); print(*(ping(host, 8080) for host in {[net.PUBLIC, net.PUBLIC_IPV6, '127.0.0.1']}))"
    result = (
        make_daemon(grant={"hosts": hosts}).connect().run(script(source), network={"mode": "proxy", "hosts": hosts})
    )
    assert result.check() == "ping ping own\n"


@pytest.mark.needs("curl")
def test_curl_that_is_told_to_use_no_proxy(proxied, secure_web, site):
    data = os.urandom(12 * MIB)
    (site / "large").write_bytes(data)
    command = "curl -sS --noproxy '*' --cacert ca.pem https://a.example.test/large | (sleep 0.2; sha256sum)"
    assert proxied(command, "a.example.test:443").check().split()[0] == hashlib.sha256(data).hexdigest()


@pytest.mark.release_only
@pytest.mark.needs("node")
def test_nodes_https_module(proxied, secure_web):
    source = "require('https').get('https://a.example.test/hello', (reply) => reply.pipe(process.stdout))"
    env = {"NODE_EXTRA_CA_CERTS": "ca.pem", "NODE_USE_ENV_PROXY": "0"}
    assert proxied(["node", "-e", source], "a.example.test:443", env=env).check() == "hello\n"


@pytest.mark.release_only
@pytest.mark.needs("mvn")
def test_maven_fetches_from_its_repository(proxied, web, site):
    names = "<groupId>g</groupId><artifactId>{}</artifactId><version>1</version>".format
    project = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>".format
    (site / "g/parent/1").mkdir(parents=True)
    (site / "g/parent/1/parent-1.pom").write_text(project(names("parent")))
    mirror = "<id>m</id><mirrorOf>*</mirrorOf><url>http://a.example.test/</url>"
    files = {
        "pom.xml": project(f"<parent>{names('parent')}</parent>{names('child')}"),
        "settings.xml": f"<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>",
    }
    result = proxied("mvn -B -s settings.xml validate", "a.example.test:80", files=files)
    assert "Downloaded from m: http://a.example.test/g/parent/1/parent-1.pom" in result.check()
    assert (result.stderr.replace(b"\x1b[0m", b""), result["denied"]) == (b"", [])
