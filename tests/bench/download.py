"""A large download, direct and through the proxy in turns, in a network of its own. See docs/network.md."""

import argparse
import os
import platform
import ssl
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import IS_ROOT, MIB, Daemon, proc_status
from support.network import PUBLIC, Network
from support.servers import Server, certificate

BLOCK = 4 * MIB
CURL = ["curl", "-sSf", "-o", "/dev/null", "-w", "%{size_download} %{time_total}\n"]
PROXIED = {"proxy, plain HTTP": [], "proxy, CONNECT": ["-p"], "proxy, SOCKS5": ["-x", "socks5h://127.0.0.1:3128"]}
PROXIED["proxy, unknown to the client"] = ["--noproxy", "*"]
TOKEN = "a-token-of-the-usual-length-0123456789abcdef"
WITH_TOKEN = ["sh", "-c", 'exec "$@" -H "Authorization: Bearer $TOKEN"', "sh"]


def sender(size):
    """It sends from the page cache, so that the server is not what limits a direct download."""
    block = os.memfd_create("block")
    os.write(block, os.urandom(BLOCK))

    def handle(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
        left = size
        while left:
            left -= os.sendfile(connection.fileno(), block, 0, min(left, BLOCK))

    return handle


def tls_sender(size):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate()[1])
    block = memoryview(os.urandom(BLOCK))

    def handle(connection):
        with context.wrap_socket(connection, server_side=True) as stream:
            stream.recv(4096)
            stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
            for left in range(size, 0, -BLOCK):
                stream.sendall(block[:left])

    return handle


def routes(tls):
    """The direct command, and each proxied one with the rest of its request."""
    if not tls:
        curl = [*CURL, f"http://{PUBLIC}/"]
        return [*curl, "--noproxy", "*"], {name: ([*curl, *flags], {}) for name, flags in PROXIED.items()}
    curl, (pem, path) = [*CURL, f"https://{PUBLIC}/"], certificate()
    return [*curl, "--noproxy", "*", "--cacert", path], {
        "proxy, untouched tunnel": ([*curl, "--cacert", "ca.pem"], {"files": {"ca.pem": pem}}),
        "proxy, with a secret": ([*WITH_TOKEN, *curl], {"secrets": ["TOKEN"]}),
    }


def speed(report, size):
    received, seconds = report.split()
    assert int(received) == size, report
    return size / MIB / float(seconds)


def proxied(daemon, client, host, curl, fields):
    """Gives curl's report and the proxy's peak memory in KiB. The run waits, so that its proxy can be looked at."""
    command = ["sh", "-c", '"$@" && cat', "sh", *curl]
    fields = fields | {"network": {"mode": "proxy", "hosts": [host]}, "limits": {"wall_ms": 600_000}}
    run = client.start(command, stream_stdin=True, stream_output=True, **fields)
    run.wait_output(b"\n")
    statuses = map(proc_status, daemon.processes())
    peak = next(status["VmHWM"] for status in statuses if status.get("Name") == "sallyport-proxy" and "VmHWM" in status)
    run.write(eof=True)
    result = run.result()
    result.check()
    assert "secrets" not in fields or result["network"]["secrets"][0]["count"] == 1
    return run.output(), int(peak.split()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="size of the download (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=7, help="downloads of each kind (default: %(default)s)")
    parser.add_argument("--tls", action="store_true", help="by HTTPS, with and without a secret; see docs/secrets.md")
    options = parser.parse_args()
    if options.mib < 1 or options.rounds < 1:
        parser.error("--mib and --rounds must be 1 or more")
    if not IS_ROOT:
        parser.error("needs root, to make network namespaces")

    size = options.mib * MIB
    port, handle = (443, tls_sender(size)) if options.tls else (80, sender(size))
    host, (direct, others) = f"{PUBLIC}:{port}", routes(options.tls)
    speeds, peaks = {name: [] for name in ("direct", *others)}, dict.fromkeys(others, 0)
    grant, env = {"hosts": [host], "secrets": {"TOKEN": [host]}}, {"SSL_CERT_FILE": str(certificate()[1])}
    with (
        Network() as network,
        Server(network.world, port, handle),
        Daemon(prefix=network.prefix, grant=grant, env=env) as daemon,
    ):
        daemon.set_secret("TOKEN", TOKEN)
        daemon.reload()
        client = daemon.connect()
        for _ in range(options.rounds):
            speeds["direct"].append(speed(subprocess.check_output([*network.host.prefix, *direct]), size))
            for name, route in others.items():
                report, peak = proxied(daemon, client, host, *route)
                speeds[name].append(speed(report, size))
                peaks[name] = max(peaks[name], peak)

    machine = f"{os.cpu_count()} cores, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}"
    print(f"{options.mib} MiB, {options.rounds} rounds; {machine}\n")
    print("| Route | Median, MiB/s | Range | Of direct | Proxy's peak memory |\n|---|---|---|---|---|")
    for name, each in speeds.items():
        median, memory = statistics.median(each), f"{peaks[name] / 1024:.1f} MiB" if name in peaks else ""
        share = median / statistics.median(speeds["direct"])
        print(f"| {name} | {median:.0f} | {min(each):.0f}-{max(each):.0f} | {share:.2f} | {memory} |")


if __name__ == "__main__":
    main()
