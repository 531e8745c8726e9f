"""Real programs work through the proxy with no setting but the servers' certificate."""

import io
import json
import os
import subprocess
import tarfile
import zipfile

import pytest

from support import MIB, unb64
from support.servers import certificate

pytestmark = pytest.mark.needs("curl")
SECURE, PLAIN = "files.example.test:443", "files.example.test:80"
CURL = "curl -sS --cacert ca.pem"


def hosts_reached(result):
    return [entry["host"] for entry in result["network"]["destinations"] if entry["allowed"]]


def test_curl_by_plain_http_connect_and_socks(make_daemon, daemon_uid, web, secure_web, resolver):
    client = make_daemon(uid=daemon_uid).connect()
    result = client.run(
        f"{CURL} http://files.example.test/hello https://FILES.example.test/hello && "
        f"{CURL} -x socks5h://127.0.0.1:3128 https://files.example.test/hello",
        network={"mode": "proxy", "hosts": [PLAIN, SECURE]},
        files={"ca.pem": certificate()[0]},
    )
    assert result.check() == "hello\n" * 3
    assert [(entry["host"], entry["count"]) for entry in result["network"]["destinations"]] == [(PLAIN, 1), (SECURE, 2)]
    assert set(resolver.queries) == {"files.example.test"}
    assert result["denied"] == []
    predicate = json.loads(unb64(result["receipt"]["payload"]))["predicate"]
    assert predicate["network"] == result["network"]


def test_large_downloads_arrive_whole_at_a_slow_reader(proxied, web, secure_web, site):
    (site / "large").write_bytes(os.urandom(12 * MIB))
    digest = subprocess.check_output(["md5sum"], input=(site / "large").read_bytes()).decode()
    fetch = "{} {}://files.example.test/large | (sleep 0.2; md5sum) &"
    result = proxied(f"{fetch.format(CURL, 'http')} {fetch.format(CURL, 'https')} wait", PLAIN, SECURE)
    assert result.check() == digest * 2
    for entry in result["network"]["destinations"]:
        assert 12 * MIB < entry["bytes_received"] < 12.1 * MIB


def test_urllib(proxied, web, secure_web):
    source = """
from urllib.request import urlopen
print(urlopen("http://files.example.test/hello").read(), urlopen("https://files.example.test/hello").read())
try:
    urlopen("https://other.example.test/hello")
except OSError as error:
    print(error)
"""
    output = proxied(["/usr/bin/python3", "-c", source], PLAIN, SECURE, env={"SSL_CERT_FILE": "ca.pem"}).check()
    assert output.startswith("b'hello\\n' b'hello\\n'\n")
    assert "403 Forbidden: no rule allows other.example.test:443" in output


@pytest.mark.release_only
@pytest.mark.needs("/usr/bin/pip")
def test_pip_installs_from_one_host(proxied, secure_web, site):
    (site / "simple/greeting").mkdir(parents=True)
    with zipfile.ZipFile(site / "simple/greeting/greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "print('installed')")
        wheel.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeting-1.0.dist-info/RECORD", "")
    install = "/usr/bin/pip install -q --cert ca.pem -i https://files.example.test/simple --target lib greeting"
    result = proxied(f"{install} && /usr/bin/python3 lib/greeting.py", SECURE)
    assert result.check() == "installed\n"
    assert hosts_reached(result) == [SECURE]


@pytest.mark.release_only
@pytest.mark.needs("/usr/bin/npm")
def test_npm_installs_from_one_host(proxied, secure_web, site):
    manifest = {"name": "greeting", "version": "1.0.0"}
    with tarfile.open(site / "greeting.tgz", "w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "index.js": "console.log('installed')"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.0.0": manifest | {"dist": {"tarball": "https://files.example.test/greeting.tgz"}}}
    (site / "greeting").write_text(json.dumps(manifest | {"dist-tags": {"latest": "1.0.0"}, "versions": versions}))
    install = "npm install --no-audit --cafile ca.pem --registry https://files.example.test greeting"
    result = proxied(f"{install} >&2 && node node_modules/greeting", SECURE)
    assert result.check() == "installed\n"
    assert hosts_reached(result) == [SECURE]


@pytest.mark.needs("git")
def test_git_clones(proxied, web, secure_web, site):
    commit = "git -c user.name=test -c user.email=test@example.test commit -qm first"
    publish = f"git init -q && git add hello && {commit} && git update-server-info"
    subprocess.run(publish, shell=True, cwd=site, check=True)
    clones = "git clone -q https://files.example.test/.git a && git clone -q http://files.example.test/.git b"
    result = proxied(f"{clones} && cat a/hello b/hello", PLAIN, SECURE, env={"GIT_SSL_CAINFO": "/work/ca.pem"})
    assert result.check() == "hello\n" * 2


@pytest.mark.release_only
@pytest.mark.needs("node")
def test_nodes_fetch(proxied, secure_web):
    if proxied(["node", "--use-env-proxy", "-e", ""])["exit_code"] != 0:
        pytest.skip("this Node's fetch cannot use a proxy")
    source = "fetch('https://files.example.test/hello').then((reply) => reply.text()).then(console.log)"
    assert proxied(["node", "-e", source], SECURE, env={"NODE_EXTRA_CA_CERTS": "ca.pem"}).check() == "hello\n\n"


def test_the_variables_are_set_in_this_mode_alone_and_yield_to_the_task(client, proxied):
    variables = dict(line.split("=", 1) for line in proxied(["env"], env={"NO_PROXY": "mine"}).check().splitlines())
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        assert variables[name] == variables[name.upper()] == "http://127.0.0.1:3128"
    assert (variables["NODE_USE_ENV_PROXY"], variables["NO_PROXY"]) == ("1", "mine")
    assert "localhost" in variables["no_proxy"].split(",")
    assert "proxy" not in client.run(["env"]).check().lower()


def test_the_command_line_names_the_flag_that_was_missing(daemon, web, resolver):
    resolver.names["inner.example.test"] = ["10.0.0.5"]
    urls = ["http://files.example.test/hello", "http://inner.example.test/", "http://other.example.test/"]
    done = daemon.cli("run", "-n", "--allow", PLAIN, "--allow", "inner.example.test:80", "--", "curl", "-sf", *urls)
    assert done.stdout == "hello\n"
    assert "other.example.test:80 (--allow other.example.test:80 allows it)" in done.stderr
    assert "inner.example.test:80 (--allow 10.0.0.5:80 allows it)" in done.stderr
