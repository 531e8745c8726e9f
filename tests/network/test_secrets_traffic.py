"""What the proxy does with a stand-in, and with a value that comes back."""

import base64
import hashlib
import ssl
import subprocess

import pytest
from secret_server import API, OTHER, VALUE, EchoServer, frame, scope_with

from support.images import predicate
from support.network import PUBLIC, PUBLIC_IPV6
from support.schemas import validator
from support.servers import certificate, client_hello, echo

CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'
URL = "https://api.example.test"
BEARER = f"Bearer {VALUE}"
SHOW_AUTHORITY = "tac $SSL_CERT_FILE | sed /BEGIN/q | tac | openssl x509 -noout -ext nameConstraints,basicConstraints"
PYTHON = """
import http.client, os, ssl
TOKEN = os.environ["TOKEN"]
FIELDS = {"Authorization": "Bearer " + TOKEN}
def connect(host="api.example.test"):
    return http.client.HTTPSConnection(host, timeout=20)
def secure():
    context = ssl.create_default_context()
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    return context.wrap_socket(tunnel("api.example.test:443"), server_hostname="api.example.test")
def send(*lines):
    stream = secure()
    stream.sendall("\\r\\n".join([lines[0], "Host: api.example.test", *lines[1:], "", ""]).encode())
    return stream
def answer_on(stream):
    answer = http.client.HTTPResponse(stream)
    answer.begin()
    return answer
"""
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
READ_FRAMES = r"""
stream = send("GET /raw HTTP/1.1", "Connection: Upgrade", "Upgrade: websocket")
got = b""
try:
    while more := stream.recv(999):
        got += more
except ConnectionResetError:
    pass
print(got.hex())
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


def test_a_body_that_ends_with_no_close_notify_reaches_the_client_so(run, api):
    api.raw = b"HTTP/1.1 200 OK\r\n\r\nperhaps not all"
    source = """
stream = send("GET /raw HTTP/1.1")
stream.suppress_ragged_eofs = False
try:
    rest(stream)
except ssl.SSLError as error:
    print(error)
"""
    assert "EOF" in run(source, python=True).text


def test_an_echo_in_an_interim_response_is_swapped_back(run, api):
    assert "X-Early: Bearer <STAND-IN>\r\n" in run(f"{CURL} -i {URL}/hints").text


def test_a_response_that_nobody_asked_for_ends_the_connection(run, api):
    assert run('print(rest(send("GET /twice HTTP/1.1")).count(b"200 OK"))', python=True).text == "1\n"


def test_the_server_is_asked_not_to_compress(run, api):
    run(f"{CURL} --compressed -H 'TE: gzip' {URL}/ok").check()
    assert (api.requests[0][1].get_all("Accept-Encoding"), api.got("TE")) == (["identity"], [None])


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
print(answer_on(stream).read())
"""
    assert (run(source, python=True).text, api.got()) == ("b'ok'\n", [BEARER])


def test_a_websocket_gets_the_value_and_its_messages_are_swapped_back(run, api):
    source = r"""
stream = secure()
stream.sendall(f"GET /socket HTTP/1.1\r\nHost: api.example.test\r\nAuthorization: Bearer {TOKEN}\r\n"
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n".encode())
reader = stream.makefile("rb")
print(reader.readline().split()[1].decode())
while line := reader.readline().strip().decode():
    if line.startswith("X-Echo"): print(line)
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
    expected = ["101", f"X-Echo: {echo}", echo, f"0x89 {echo}", echo, f"~{echo}" * 30, "hello", "0x88 "]
    assert run(source, python=True).text.splitlines() == expected
    assert (api.got(), api.got("Upgrade"), api.got("Sec-WebSocket-Extensions")) == ([BEARER], ["websocket"], [None])


def test_a_switch_of_protocols_that_nobody_asked_for_is_refused(run, api):
    api.raw = SWITCH
    assert run('print(answer_on(send("GET /raw HTTP/1.1")).status)', python=True).text == "502\n"


@pytest.mark.parametrize("odd", [frame(0xC1, b"packed"), b"\x81\x81mask." + bytes(200)], ids=["compressed", "masked"])
def test_a_frame_that_could_hide_the_value_ends_the_websocket(run, api, odd):
    api.raw = SWITCH + frame(0x81, b"plain") + odd
    assert bytes.fromhex(run(READ_FRAMES, python=True).text) == SWITCH + frame(0x81, b"plain")


def test_how_much_is_held_back_does_not_show_whether_it_begins_the_value(run, api):
    """A WebSocket's fragments are never let go after a pause, so their sizes do not depend on timing."""
    sizes = []
    for guess in (VALUE[:8].encode(), b"mistaken"):
        api.raw = SWITCH + frame(0x01, b"." * 100 + guess) + frame(0x80, b"!")
        sizes.append(bytes.fromhex(run(READ_FRAMES, python=True).text)[len(SWITCH) + 1])
    assert sizes[0] == sizes[1] > 0


def test_after_a_redirect_the_other_host_gets_the_stand_in_through_an_untouched_tunnel(run, api):
    command = f"cat $SSL_CERT_FILE ca.pem >both; {CURL} --cacert both "
    command += f"--location-trusted {URL}/redirect/other.example.test"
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


def test_a_stand_in_as_a_fields_name_stays_and_is_listed(keeper, api):
    daemon = keeper()
    daemon.set_secret("TOKEN", "fit-for-a-name")
    daemon.reload()
    result = daemon.connect().run(f'echo $TOKEN; curl -sS -H "$TOKEN: here" {URL}/ok', **scope_with())
    assert (api.got(result.check().split()[0]), strays(result)) == (["here"], [("TOKEN", API, 1)])


def test_a_stand_in_in_the_name_of_a_bound_host_stays(network, keeper, site, folder):
    hosts, roots = ["*.example.test:443"], folder / "roots.pem"
    client = keeper(roots=roots, bound=hosts).connect()
    payload = client.payload("curl -sS https://$TOKEN.example.test/ok", **scope_with(hosts=hosts))
    digest = hashlib.sha256(f"TOKEN\0{payload['nonce']}".encode()).hexdigest()
    name = f"sallyport_{digest[:38]}.example.test"
    pem, path = certificate(name)
    roots.write_bytes(pem)
    with EchoServer(network.world, 443, site, pem=path) as server:
        assert client.submit(client.key.sign(payload)).result().check() == "ok"
    assert server.got("Host") == [name]


def test_a_guess_at_a_stand_in_is_not_swapped(run, api):
    result = run(f'curl -sS -H "Authorization: ${{TOKEN%?}}x" {URL}/ok')
    assert (api.got(), result["network"]["secrets"]) == ([result.stand_in[:-1] + "x"], [])


@pytest.mark.parametrize("bound", [API, f"{PUBLIC}:443"], ids=["name", "port"])
def test_plain_http_to_an_address_and_port_that_are_not_bound_is_left_alone(keeper, plain_api, bound):
    command = f"echo $TOKEN; {CURL} -H 'Accept-Encoding: gzip' http://{PUBLIC}/ok"
    stand_in = keeper(bound=[bound]).connect().run(command, **scope_with()).check().split()[0]
    assert (plain_api.got(), plain_api.got("Accept-Encoding")) == ([f"Bearer {stand_in}"], ["gzip"])


def test_a_stand_in_in_a_plain_body_for_another_host_is_listed(run, plain_api):
    result = run("curl -sS -d $TOKEN http://plain.example.test/ok")
    assert (plain_api.bodies, strays(result)) == ([result.stand_in.encode()], [("TOKEN", "plain.example.test:80", 1)])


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


@pytest.mark.parametrize("allowed", [OTHER, f"{PUBLIC}:443"], ids=["name", "address"])
def test_a_tunnel_to_an_allowed_host_does_not_reach_a_bound_one_that_is_not(run, api, allowed):
    result = run(f"{CURL} --connect-to ::{allowed} {URL}/ok", network={"mode": "proxy", "hosts": [allowed]})
    assert (result["denied"], api.requests) == ([{"host": API, "count": 1, "reason": "tls_name"}], [])


def test_a_tunnel_that_began_untouched_stays_so(keeper, serve, script):
    serve(443, echo)
    hellos = client_hello("other.example.test") + client_hello("api.example.test")
    source = f"print(exchange(tunnel('{PUBLIC}:443'), bytes.fromhex('{hellos.hex()}')).hex())"
    assert bytes.fromhex(keeper().connect().run(script(source), **scope_with()).check()) == hellos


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
        "POST /ok HTTP/1.1|Host: api.example.test|Content-Length: 1|Content-Length: 0",
        "POST /ok HTTP/1.1|Host: api.example.test|Transfer-Encoding: gzip",
    ],
)
def test_a_request_that_a_server_could_read_otherwise_is_refused(run, api, head):
    source = rf"stream = secure(); stream.sendall(b'{head}||'.replace(b'|', b'\r\n')); print(rest(stream).split()[1])"
    result = run(source, python=True)
    assert (result.text, api.requests, result["network"]["malformed"]) == ("b'400'\n", [], 1)


def test_a_malformed_chunk_ends_the_connection(run, api):
    source = """
try:
    print(rest(send("POST /ok HTTP/1.1", "Transfer-Encoding: chunked", "", "0x0")))
except ConnectionResetError:
    print(b"")
"""
    assert (run(source, python=True).text, api.bodies) == ("b''\n", [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trusted": False}, "self-signed"),
        ({"name": "another.test"}, "hostname mismatch"),
        ({"name": "a*.example.test"}, "hostname mismatch"),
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


def test_a_certificate_for_another_address_proves_nothing(keeper, api):
    host = f"[{PUBLIC_IPV6}]:443"
    result = keeper(bound=[host]).connect().run(f"{CURL} https://{host}/ok", **scope_with(hosts=[host]))
    assert "IP address mismatch" in result.check()
    assert api.requests == []


def test_a_name_in_the_subject_alone_proves_nothing(network, keeper, site):
    pem = site / "server.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=api.example.test -keyout -"
    pem.write_bytes(subprocess.check_output(make.split()))
    with EchoServer(network.world, 443, site, pem=pem) as server:
        result = keeper(roots=pem).connect().run(f"{CURL} {URL}/ok", **scope_with())
    assert "hostname mismatch" in result.check()
    assert server.requests == []


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")
@pytest.mark.parametrize(
    ("bits", "version", "cause"),
    [(1024, "TLSv1_3", "key too weak"), (2048, "TLSv1_1", "the TLS handshake with it failed")],
    ids=["key", "version"],
)
def test_a_server_with_weak_tls_gets_nothing(keeper, api, site, bits, version, cause):
    pem = site / "server.pem"
    make = f"openssl req -x509 -newkey rsa:{bits} -noenc -subj /O=a -addext subjectAltName=DNS:api.example.test"
    pem.write_bytes(subprocess.check_output([*make.split(), "-keyout", "-"]))
    api.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    api.context.set_ciphers("DEFAULT:@SECLEVEL=0")
    api.context.minimum_version = api.context.maximum_version = ssl.TLSVersion[version]
    api.context.load_cert_chain(pem)
    assert cause in keeper(roots=pem).connect().run(f"{CURL} {URL}/ok", **scope_with()).check()
    assert api.requests == []


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (API, "Permitted: DNS:api.example.test Excluded: IP:0.0.0.0/0.0.0.0 IP:0:0:0:0:0:0:0:0/0:0:0:0:0:0:0:0"),
        (f"{PUBLIC}:443", f"Permitted: IP:{PUBLIC}/255.255.255.255 DNS:invalid"),
    ],
    ids=["name", "address"],
)
def test_the_authority_vouches_for_no_host_of_the_other_kind(keeper, host, expected):
    text = keeper(bound=[host]).connect().run(SHOW_AUTHORITY, **scope_with()).check()
    assert text.partition("Name Constraints: critical")[2].split() == expected.split()


def test_the_authority_is_constrained_to_the_bound_hosts(run):
    text = run(SHOW_AUTHORITY).text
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


def test_more_logins_than_can_be_swapped_back_are_refused(run, api):
    source = """
import base64
logins = ["Authorization: Basic " + base64.b64encode(f"{user}:{TOKEN}".encode()).decode() for user in range(140)]
answer = answer_on(send("GET /ok HTTP/1.1", *logins))
print(answer.status, answer.read().decode())
"""
    assert run(source, python=True).text.startswith(f"431 sallyport: {API} gets a secret")
    assert api.requests == []
