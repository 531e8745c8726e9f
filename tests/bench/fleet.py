"""What a fleet costs: a run beside a local one, the rate of eight hosts beside one, and the CPU time of each part."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "fleet"))

from fleets import Fleet
from launch import BLOCK, CLIENTS, TRUE, cpu_us, describe_machine, over_socket, stopwatch, verdict

from support import MIB, Daemon

LOCAL = "local"
PAUSES_MS = {"built ahead, one every 50 ms": 50, "back to back": 0}
PLACES = 4
SLEEP_S = 0.5
TURNS = 3


def through(fleet):
    return ["socket", fleet.gateways[0].socket, fleet.key_file]


def start(fleet, servers, hosts, **settings):
    if servers == 3:
        fleet.add_cluster()
    fleet.start(hosts, **settings)
    stopwatch([*through(fleet), *TRUE], runs=10)


def measure_latency(options):
    with Daemon(settings={"warm_sandboxes": 2}) as daemon, Fleet() as single, Fleet() as clustered:
        start(single, 1, 1, warm_sandboxes=2)
        start(clustered, 3, 1, warm_sandboxes=2)
        subjects = {LOCAL: over_socket(daemon), "one server": through(single), "three servers": through(clustered)}
        for pace, pause_ms in PAUSES_MS.items():
            samples = defaultdict(list)
            for _ in range(options.runs // BLOCK):
                for name, subject in subjects.items():
                    samples[name] += [run.ms for run in stopwatch([*subject, *TRUE], runs=BLOCK, pause_ms=pause_ms)]
            p50 = {name: statistics.median(taken) for name, taken in samples.items()}
            print(f"\n/bin/true, {pace}: {options.runs} each\n  {'':20}{'p50 ms':>9}{'p99 ms':>9}")
            for name, taken in samples.items():
                print(f"  {name:20}{p50[name]:9.2f}{statistics.quantiles(taken, n=100, method='inclusive')[98]:9.2f}")
            for name in list(subjects)[1:]:
                verdict(f"{name}, {pace}", p50[name] / p50[LOCAL], "x local", at_most=2)


def rate(fleet, seconds):
    """Both fleets get enough clients to keep every place taken. Only runs that end within the time count."""
    runs = stopwatch([*through(fleet), "sleep", str(SLEEP_S)], clients=2 * PLACES * len(fleet.hosts), seconds=seconds)
    first_us = min(run.start_us for run in runs)
    ends = sorted((run.start_us - first_us) / 1e6 + run.ms / 1000 for run in runs)
    ends = [end for end in ends if end <= seconds]
    places = PLACES * len(fleet.hosts)
    rounds = len(ends) // places
    return rounds * places / ends[rounds * places - 1]


def measure_scale(options):
    with Fleet() as one, Fleet() as eight:
        start(one, 1, 1, max_running=PLACES)
        start(eight, 1, 8, max_running=PLACES)
        rates = [[rate(fleet, options.seconds) for fleet in (one, eight)] for _ in range(TURNS)]
        slow, fast = (statistics.median(each) for each in zip(*rates, strict=True))
        print(f"\nsleep {SLEEP_S}, {PLACES} places a host: {slow:.1f} runs/s on one host, and {fast:.1f} on eight")
        verdict("eight hosts", fast / slow, "x one", at_least=7)


def spent_on(parts, work):
    """The CPU microseconds of each part while `work` is done, and what that returns."""
    before = {name: cpu_us(pids) for name, pids in parts.items()}
    done = work()
    return {name: cpu_us(pids) - before[name] for name, pids in parts.items()}, done


def measure_cost(options):
    for servers in (1, 3):
        with Fleet() as fleet:
            start(fleet, servers, 2)
            parts = {
                "gateway": [fleet.gateways[0].process.pid],
                "agents": [host.agent.process.pid for host in fleet.hosts],
            }
            parts |= {f"server {number}": [server.process.pid] for number, server in enumerate(fleet.servers)}
            subject = [*through(fleet), *TRUE]
            busy, runs = spent_on(parts, lambda: stopwatch(subject, clients=CLIENTS, seconds=2 * options.seconds))  # noqa: B023
            few, _ = spent_on(parts, lambda: time.sleep(options.seconds))
            for _ in range(6):
                fleet.add_host()
            many, _ = spent_on(parts, lambda: time.sleep(options.seconds))
            print(f"\nCPU with {servers} server(s), over {len(runs)} runs of /bin/true from {CLIENTS} clients")
            print(f"  {'':20}{'us a run':>12}{'us a second for each idle host':>34}")
            for name in parts:
                idle = "" if name == "agents" else f"{(many[name] - few[name]) / 6 / options.seconds:34.0f}"
                print(f"  {name:20}{busy[name] / len(runs):12.0f}{idle}")


def measure_stream(options):
    size = options.runs * MIB
    command = ["run", "-n", "--output-limit", "1G", "--timeout", "5m", "--", "head", "-c", str(size), "/dev/zero"]
    with Daemon() as daemon, Fleet() as fleet:
        start(fleet, 1, 1)
        rates = defaultdict(list)
        for _ in range(TURNS):
            for name, subject in {LOCAL: daemon, "fleet": fleet.gateways[0]}.items():
                began = time.monotonic()
                with subject.start_cli(*command) as process:
                    got = sum(map(len, iter(lambda: process.stdout.read(MIB), b"")))
                assert (process.returncode, got) == (0, size)
                rates[name].append(size / (time.monotonic() - began) / 1e6)
        local, far = (statistics.median(each) for each in rates.values())
        print(f"\n{size // MIB} MiB of stdout: {local:.0f} MB/s locally, {far:.0f} in a fleet ({far / local:.2f} x)")


MEASURES = {"latency": measure_latency, "scale": measure_scale, "cost": measure_cost, "stream": measure_stream}


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/fleet", description=__doc__)
    parser.add_argument("--only", action="append", choices=MEASURES, help="take only this measure; may be repeated")
    parser.add_argument("--runs", type=int, default=300, help="for each latency, and MiB for the stream (default 300)")
    parser.add_argument("--seconds", type=int, default=6, help="for each turn of a rate (default 6)")
    options = parser.parse_args()
    with Daemon() as daemon:
        describe_machine(daemon)
    for name in options.only or MEASURES:
        MEASURES[name](options)


if __name__ == "__main__":
    main()
