"""What a session costs: a command beside a bare spawn, idle sessions, growth over many commands, and `cp`."""

import argparse
import contextlib
import filecmp
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from launch import BLOCK, CLIENTS, TRUE, cpu_us, describe_machine, in_session, over_socket, pss_mib, stopwatch, verdict

from support import MIB, Daemon, wait_until

EXEC, RUN = "exec in a session", "a run"
PAUSES_MS = {"back to back": 0, "one every 20 ms": 20, "after a pause": 400}  # the last finds no process forked ahead
SETTLE_S = 1  # for that process to be dropped, and the last command's cgroup removed
TURNS = 3


class Size(NamedTuple):
    runs: int
    seconds: int
    few: int
    many: int
    commands: int
    copy_mib: int


FULL = Size(runs=300, seconds=5, few=100, many=1000, commands=10_000, copy_mib=1024)
QUICK = Size(runs=20, seconds=1, few=3, many=30, commands=200, copy_mib=32)


def latency(subjects, runs, pause_ms):
    samples = defaultdict(list)
    for _ in range(runs // BLOCK):
        for name, subject in subjects.items():
            samples[name] += [run.ms for run in stopwatch(subject, runs=BLOCK, pause_ms=pause_ms)]
    p50 = {name: statistics.median(taken) for name, taken in samples.items()}
    print(f"  {'':32}{'p50 ms':>9}{'p99 ms':>9}{'x bare':>9}")
    for name, taken in samples.items():
        p99 = statistics.quantiles(taken, n=100, method="inclusive")[98]
        print(f"  {name:32}{p50[name]:9.2f}{p99:9.2f}{p50[name] / p50['bare']:9.2f}")
    return p50


def measure_exec(size):
    with Daemon() as daemon:
        command = [*in_session(daemon), *TRUE]
        subjects = {"bare": ["spawn", *TRUE], EXEC: command, RUN: [*over_socket(daemon), *TRUE]}
        for subject in subjects.values():
            stopwatch(subject, runs=5)
        for pace, pause_ms in PAUSES_MS.items():
            runs = size.runs if pause_ms < 100 else max(BLOCK, size.runs // 5)
            print(f"\n/bin/true, {pace}: {runs} each")
            p50 = latency(subjects, runs, pause_ms)
            verdict(f"exec, {pace}", p50[EXEC] / p50["bare"], "x bare", at_most=2.5)

        print(f"\n/bin/true a second, over {TURNS} turns of {size.seconds} s")
        print(f"  {'':32}{'1 client':>12}{CLIENTS:>4} clients")
        counts = defaultdict(int)
        for _ in range(TURNS):
            for name, subject in subjects.items():
                for clients in (1, CLIENTS):
                    counts[name, clients] += len(stopwatch(subject, clients=clients, seconds=size.seconds))
        for name in subjects:
            rates = "".join(f"{counts[name, clients] / TURNS / size.seconds:12.0f}" for clients in (1, CLIENTS))
            print(f"  {name:32}{rates}")


def available_mib():
    return int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) / 1024


def open_idle(daemon, count):
    """Each has run a command, as one that is in use has."""
    daemon.warm_up()
    client = daemon.connect()
    before = available_mib(), pss_mib(daemon.own_processes())
    for _ in range(count):
        client.open().run(TRUE).check()
    wait_until(lambda: len(daemon.processes()) == 3 * count, "the commands' processes to go")
    time.sleep(SETTLE_S)
    return (before[0] - available_mib()) / count, (pss_mib(daemon.own_processes()) - before[1]) / count


def status_ms(client):
    started = time.monotonic()
    client.call("status")
    return (time.monotonic() - started) * 1000


def measure_idle(size):
    settings = {"max_sessions": size.many, "warm_sandboxes": 0}
    times = defaultdict(list)
    with contextlib.ExitStack() as stack:
        daemons = {}
        for count in (size.few, size.many):
            daemon = daemons[count] = stack.enter_context(Daemon(settings=settings, grant={"max_sessions": count}))
            machine_mib, daemon_mib = open_idle(daemon, count)
        processes = [*daemon.processes(), *daemon.own_processes()]
        before_us = cpu_us(processes)
        time.sleep(size.seconds)
        idle_us = cpu_us(processes) - before_us
        print(f"\n{size.many} idle sessions")
        verdict(
            "each, with its part of the daemon",
            pss_mib(daemon.processes()) / size.many + daemon_mib,
            "MiB PSS",
            at_most=1,
        )
        verdict("each, with the kernel's part", machine_mib, "MiB of MemAvailable", at_most=1)
        print(f"         they and the daemon used {idle_us:.0f} us of CPU in {size.seconds} s")

        clients = {count: daemon.connect() for count, daemon in daemons.items()}
        for _ in range(size.runs // BLOCK):
            for count, daemon in daemons.items():
                runs = stopwatch([*over_socket(daemon), *TRUE], runs=BLOCK, pause_ms=20)
                times["a new run", count] += [run.ms for run in runs]
                times["status", count] += [status_ms(clients[count]) for _ in range(BLOCK)]
    for what in ("a new run", "status"):
        few, many = (statistics.median(times[what, count]) for count in daemons)
        print(f"         {what}: {few:.2f} ms beside {size.few}, {many:.2f} ms beside {size.many}")
        verdict(f"{what} beside {size.many}", many / few, f"x that beside {size.few}", at_most=1)


def holdings(daemon, client, session):
    time.sleep(SETTLE_S)
    processes = [*daemon.own_processes(), *daemon.processes()]
    return {
        "the daemon's memory, KiB": (daemon.memory_bytes() or 0) // 1024,
        "the session's processes, KiB PSS": round(pss_mib(daemon.processes()) * 1024),
        "the session's cgroup, KiB": client.act("list", session=session.id)["sessions"][0]["usage"]["memory_bytes"]
        // 1024,
        "processes": len(processes),
        "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in processes),
        "cgroups": len(daemon.cgroup.children()),
    }


def measure_growth(size):
    with Daemon(settings={"warm_sandboxes": 0}) as daemon:
        client = daemon.connect()
        session = client.open()
        taken = []
        for count in (size.commands // 10, size.commands // 2, size.commands // 2):
            assert len(stopwatch([*in_session(daemon, session), *TRUE], runs=count)) == count
            taken.append(holdings(daemon, client, session))
    print(f"\nOne session, after {size.commands // 10} commands to warm up")
    print(f"  {'after more commands:':36}" + "".join(f"{size.commands * half // 2:>9}" for half in range(3)))
    for name in taken[0]:
        print(f"  {name:36}" + "".join(f"{figures[name]:9}" for figures in taken))
    for name in taken[0]:
        verdict(f"growth in {name}", taken[-1][name] - taken[0][name], "more", at_most=0)
    print("         the daemon remembers each request's id until the request expires, so that none runs twice")


def measure_copy(size):
    total = size.copy_mib * MIB
    limits = {"scratch_bytes": total + MIB, "file_bytes": total, "memory_bytes": total + 256 * MIB}
    rates = defaultdict(list)
    with Daemon(grant={"limits": limits}) as daemon, tempfile.TemporaryDirectory() as folder:
        session = daemon.connect().open(limits=limits)
        sent, back, inside = Path(folder, "sent"), Path(folder, "back"), f"{session.id}:/work/file"
        with sent.open("wb") as file:
            for _ in range(size.copy_mib):
                file.write(os.urandom(MIB))
        for _ in range(TURNS):
            for way, ends in {"in": (sent, inside), "out": (inside, back)}.items():
                started = time.monotonic()
                with daemon.start_cli("cp", *ends) as process:
                    said = process.stderr.read()
                assert process.returncode == 0, said
                rates[way].append(total / (time.monotonic() - started) / 1e6)
            assert filecmp.cmp(sent, back, shallow=False)
            back.unlink()
            session.tool("remove", "/work/file").check()
        print(f"\ncp of {size.copy_mib} MiB: the median of {TURNS} turns")
        for way, taken in rates.items():
            verdict(way, statistics.median(taken), "MB/s", at_least=150)
        verdict("the daemon's peak", daemon.memory_bytes("VmHWM") / MIB, "MiB", at_most=64)


MEASURES = {"exec": measure_exec, "idle": measure_idle, "growth": measure_growth, "copy": measure_copy}


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/sessions", description=__doc__)
    parser.add_argument("--only", action="append", choices=MEASURES, help="take only this measure; may be repeated")
    parser.add_argument("--quick", action="store_true", help="small sizes, which only show that the benchmark works")
    options = parser.parse_args()
    with Daemon() as daemon:
        describe_machine(daemon)
    for name in options.only or MEASURES:
        MEASURES[name](QUICK if options.quick else FULL)


if __name__ == "__main__":
    main()
