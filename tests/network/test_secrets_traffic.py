"""What the proxy does with a stand-in, and with a value that comes back."""

import base64

import pytest
from secret_server import API, OTHER, VALUE, EchoServer, scope_with

from support.images import predicate
from support.network import PUBLIC
from support.schemas import validator
from support.servers import certificate

CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'
URL = "https://api.example.test"
BEARER = f"Bearer {VALUE}"
PYTHON = """
import http.client, os, ssl
TOKEN = os.environ["TOKEN"]
FIELDS = {"Authorization": "Bearer " + TOKEN}
def connect(host="api.example.test"):
    return http.client.HTTPSConnection(host, timeout=20)
def secure():
    return ssl.create_default_context().wrap_socket(tunnel("api.example.test:443"), server_hostname="api.example.test")
"""


@pytest.fixture
def run(keeper, script):
    """Runs a shell command, or with `python` a script, and puts <STAND-IN> for it in `result.text`."""
    client = keeper().connect()

    def run(command, *secrets, python=False, **fields):
        argv = script(PYTHON + command) if python else ["sh", "-c", command]
        wrapped = ["sh", "-c", 'echo "$TOKEN"; exec "$@"', "sh", *argv]
        result = client.run(wrapped, **scope_with(*secrets) | fields)
        validator("result").validate(dict(result))
        assert VALUE.encode() not in result.stdout + result.stderr
        result.stand_in, _, text = result.stdout.decode().partition("\n")
        result.text = text.replace(result.stand_in, "<STAND-IN>")
        return result

    return run


def strays(result):
    return [(each["secret"], each["host"], each["count"]) for each in result["denied"] if "secret" in each]


@pytest.mark.parametrize("way", ["", "--noproxy '*'", "-x socks5h://127.0.0.1:3128", "--tls-max 1.2", "--http1.0"])
def test_the_server_gets_the_value_and_the_sandbox_its_stand_in(run, api, way):
    result = run(f"{CURL} {way} -i {URL}/echo")
    result.check()
    assert api.got() == [BEARER]
    assert "X-Echo: Bearer <STAND-IN>\r\n" in result.text
    assert result.text.endswith("\r\n\r\n<Bearer <STAND-IN>>")
    assert predicate(result["receipt"])["network"]["secrets"] == [{"secret": "TOKEN", "host": API, "count": 1}]
    assert result["denied"] == []


def test_each_sandbox_has_another_stand_in_and_another_authority(run):
    first, second = (run("tail -n 12 $SSL_CERT_FILE") for _ in range(2))
    assert first.stand_in != second.stand_in
    assert first.text != second.text


def test_basic_authentication_is_swapped_there_and_back(run, api):
    result = run(f'curl -sS -u "me:$TOKEN" {URL}/echo')
    assert api.got() == ["Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()]
    assert result.text == "<Basic " + base64.b64encode(f"me:{result.stand_in}".encode()).decode() + ">"


@pytest.mark.parametrize("offset", range(3))
def test_the_value_in_base64_does_not_come_back(run, api, offset):
    result = run(f"{CURL} {URL}/encoded/{offset}")
    assert "<STAND-IN>" in result.text
    assert len(result.text.replace("<STAND-IN>", "")) <= 12


def test_a_value_that_the_server_kept_does_not_come_back_on_another_connection(run, api):
    result = run(f"{CURL} {URL}/ok; curl -sS {URL}/remembered")
    assert result.text == "okBearer <STAND-IN> None"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("large", ("." * 9973 + "Bearer <STAND-IN>") * 300),
        ("chunks", "Bearer <STAND-IN>"),
        ("slow", "Bearer <STAND-IN>"),
        ("closing", "Bearer <STAND-IN>"),
    ],
    ids=lambda text: text[:8],
)
def test_an_echo_is_swapped_back_in_each_kind_of_body(run, api, path, expected):
    result = run(f"{CURL} -D /dev/stderr {URL}/{path}")
    result.check()
    assert result.text == expected
    assert (f"X-Last: Bearer {result.stand_in}".encode() in result.stderr) == (path == "chunks")


def test_a_body_that_is_cut_off_in_the_value_fails_and_gives_none_of_it(run, api):
    result = run(f"{CURL} {URL}/cut")
    assert result["exit_code"] != 0
    assert result.text == "." * 1000 + "Bearer "


def test_the_server_is_asked_not_to_compress(run, api):
    run(f"{CURL} --compressed {URL}/ok").check()
    assert api.requests[0][1].get_all("Accept-Encoding") == ["identity"]


def test_requests_share_a_connection_to_the_server(run, api):
    result = run(f"{CURL} {URL}/echo {URL}/chunks {URL}/large {URL}/ok -o /dev/null -o /dev/null -o /dev/null")
    assert (result.text, len(api.reached), api.got()) == ("ok", 1, [BEARER] * 4)
    assert result["network"]["secrets"][0]["count"] == 4


@pytest.mark.parametrize("ending", ["%0a%0a", "..."], ids=["event", "no-newline"])
def test_a_stream_is_passed_on_as_it_comes(run, api, ending):
    source = f"""
stream = connect(); stream.request("GET", "/events/{ending}", headers=FIELDS); answer = stream.getresponse()
print(answer.read(len(TOKEN) + 15).decode().strip(". \\n"))
other = connect(); other.request("GET", "/seen"); other.getresponse()
print(answer.read().decode().strip(". \\n"))
"""
    assert run(source, python=True).text == "data: Bearer <STAND-IN>\ndata: last\n"


def test_a_stand_in_that_is_split_across_reads_is_swapped(run, api):
    source = r"""
stream = secure()
for byte in f"GET /ok HTTP/1.1\r\nHost: api.example.test\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close\r\n\r\n":
    stream.sendall(byte.encode()); time.sleep(0.001)
print(rest(stream)[-2:])
"""
    assert (run(source, python=True).text, api.got()) == ("b'ok'\n", [BEARER])


def test_a_websocket_gets_the_value_and_its_messages_are_swapped_back(run, api):
    source = r"""
stream = secure()
stream.sendall(f"GET /socket HTTP/1.1\r\nHost: api.example.test\r\nAuthorization: Bearer {TOKEN}\r\n"
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n".encode())
reader = stream.makefile("rb")
print(reader.readline().split()[1].decode())
while reader.readline().strip(): pass
stream.sendall(b"\x81\x85\0\0\0\0hello")
message = b""
while header := reader.read(2):
    size = header[1] if header[1] < 126 else int.from_bytes(reader.read(2 if header[1] == 126 else 8))
    if header[0] & 8:
        print(hex(header[0]), reader.read(size).decode())
    elif (message := message + reader.read(size)) and header[0] & 0x80:
        print(message.decode().replace("." * 9973, "~")); message = b""
"""
    echo = "Bearer <STAND-IN>"
    assert run(source, python=True).text.splitlines() == ["101", echo, f"0x89 {echo}", echo, f"~{echo}" * 30, "hello", "0x88 "]
    assert (api.got(), api.got("Upgrade"), api.got("Sec-WebSocket-Extensions")) == ([BEARER], ["websocket"], [None])


def test_after_a_redirect_the_other_host_gets_the_stand_in_through_an_untouched_tunnel(run, api):
    command = f"cat $SSL_CERT_FILE ca.pem >both; {CURL} --cacert both --location-trusted {URL}/redirect/other.example.test"
    command += "; curl -sS --cacert ca.pem https://other.example.test/ok"
    result = run(command, files={"ca.pem": certificate()[0]})
    assert (result.text, api.got()) == ("okok", [BEARER, f"Bearer {result.stand_in}", None])


def test_a_host_gets_only_its_own_secret(run, api):
    result = run(f'{CURL} -H "X-Second: $SECOND" https://other.example.test/ok', "TOKEN", "SECOND")
    assert (api.got(), api.got("X-Second")) == ([f"Bearer {result.stand_in}"], ["the second one"])
    assert strays(result) == [("TOKEN", OTHER, 1)]
    assert result["network"]["secrets"] == [{"secret": "SECOND", "host": OTHER, "count": 1}]


def test_a_stand_in_in_a_url_or_a_body_stays_and_is_listed(run, api):
    source = """
first = connect(); first.request("GET", "/ok?key=" + TOKEN); first.getresponse().read()
first.request("POST", "/ok", body=TOKEN); first.getresponse().read()
first.request("POST", "/ok", body=iter([TOKEN[:20].encode(), TOKEN[20:].encode()])); first.getresponse().read()
"""
    result = run(source, python=True)
    assert api.requests[0][0] == f"/ok?key={result.stand_in}"
    assert api.bodies[1:] == [result.stand_in.encode()] * 2
    assert (strays(result), result["network"]["secrets"]) == ([("TOKEN", API, 3)], [])


@pytest.mark.parametrize("way", ["", "-p", "--noproxy '*'"])
def test_plain_http_gets_the_value_only_at_an_address(run, plain_api, way):
    result = run(f"{CURL} {way} http://{PUBLIC}/echo http://{PUBLIC}/chunks http://plain.example.test/ok")
    assert result.text == "<Bearer <STAND-IN>>Bearer <STAND-IN>ok"
    assert plain_api.got() == [BEARER, BEARER, f"Bearer {result.stand_in}"]
    assert strays(result) == [("TOKEN", "plain.example.test:80", 1)]


def test_a_stand_in_for_a_host_that_is_not_allowed_is_listed(run):
    result = run('curl -sS -u "me:$TOKEN" http://unlisted.example.test/')
    assert strays(result) == [("TOKEN", "unlisted.example.test:80", 1)]


def test_the_scope_must_allow_the_host_too(run, api):
    result = run(f"{CURL} {URL}/ok", network={"mode": "proxy", "hosts": [OTHER]})
    assert (result["denied"], api.reached) == ([{"host": API, "count": 1}], [])


def test_https_to_an_address_is_verified_as_one(run, api):
    assert (run(f"{CURL} https://{PUBLIC}/ok").text, api.got()) == ("ok", [BEARER])


@pytest.mark.parametrize("host", ["other.example.test", "api.example.test:444", "api.example.test.evil.test"])
def test_another_host_field_is_refused(run, api, host):
    result = run(f"{CURL} -w '%{{http_code}}' -H 'Host: {host}' {URL}/ok")
    assert (result.text[-3:], api.requests) == ("421", [])
    assert [each["reason"] for each in result["denied"]] == ["host_header"]


@pytest.mark.parametrize(
    "head",
    [
        "GET /ok HTTP/1.1",
        "GET /ok HTTP/1.1|Host: api.example.test|Host: other.example.test",
        "GET https://other.example.test/ok HTTP/1.1|Host: api.example.test",
        "CONNECT /ok HTTP/1.1|Host: api.example.test",
        "POST /ok HTTP/1.1|Host: api.example.test|Content-Length: 1|Transfer-Encoding: chunked",
    ],
)
def test_a_request_that_a_server_could_read_otherwise_is_refused(run, api, head):
    source = rf"stream = secure(); stream.sendall(b'{head}||'.replace(b'|', b'\r\n')); print(rest(stream).split()[1])"
    result = run(source, python=True)
    assert (result.text, api.requests, result["network"]["malformed"]) == ("b'400'\n", [], 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trusted": False}, "self-signed"),
        ({"name": "another.test"}, "hostname mismatch"),
        ({"days": -1}, "has expired"),
    ],
)
def test_a_server_that_does_not_prove_itself_gets_nothing(network, keeper, site, folder, options, cause):
    pem, path = certificate(options.get("name", "*.example.test"), options.get("days", 1))
    roots = folder / "roots.pem"
    roots.write_bytes(pem if options.get("trusted", True) else certificate("root.test")[0])
    with EchoServer(network.world, 443, site, pem=path) as server:
        result = keeper(roots=roots).connect().run(f"{CURL} -w '%{{http_code}}' {URL}/ok", **scope_with())
    assert cause in result.check()
    assert (result.stdout[-3:], server.requests) == (b"502", [])
    assert result["denied"] == [{"host": API, "count": 1, "reason": "certificate"}]


def test_the_authority_is_constrained_to_the_bound_hosts(run):
    text = run("tac $SSL_CERT_FILE | sed /BEGIN/q | tac | openssl x509 -noout -ext nameConstraints,basicConstraints").text
    assert "pathlen:0" in text
    constraints = text.partition("Name Constraints: critical")[2].split()
    address = f"IP:{PUBLIC}/255.255.255.255"
    assert constraints == ["Permitted:", "DNS:api.example.test", address, address, "DNS:plain.example.test"]


def test_a_head_that_would_grow_too_large_is_refused(keeper, api):
    daemon = keeper()
    daemon.set_secret("TOKEN", "v" * 8192)
    daemon.reload()
    fields = '-H "X-A: $TOKEN$TOKEN" ' * 9
    result = daemon.connect().run(f"curl -sS -w '%{{http_code}}' {fields} {URL}/ok", **scope_with())
    assert (result.stdout[-3:], api.requests) == (b"431", [])
