"""What a sandbox costs, beside a bare spawn and other sandboxes, interleaved in one run. See docs/performance.md."""

import argparse
import contextlib
import os
import platform
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import MIB, Daemon, programs, wait_until

BUBBLEWRAP = shlex.split(
    "--unshare-all --unshare-user --unshare-cgroup --uid 65534 --gid 65534 --die-with-parent --new-session --clearenv "
    "--cap-drop ALL --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
    "--proc /proc --dev /dev --tmpfs /tmp --chdir /tmp --seccomp {seccomp}"
)
TRUE = ["/bin/true"]
PYTHON = ["/usr/bin/python3", "-c", "pass"]
BLOCK = 10  # runs of one subject before the next has its turn
CLIENTS = 8
SUSTAINED_TURNS = 10  # a machine's speed can drift by a third between one and the next
FOR_EVER = 10**9
AHEAD, ON_DEMAND, COMMAND_LINE = "sallyport, built ahead", "sallyport, on demand", "sallyport run"
IN_SESSION = "sallyport, in a session"
OTHER = "other: "  # begins the names of the subjects of --against
STREAM_TURNS = 5


class Run(NamedTuple):
    ms: float
    built_ahead: bool
    start_us: int


def stopwatch(subject, *, clients=1, runs=FOR_EVER, pause_ms=0, seconds=FOR_EVER, prefix=()):
    program = programs().daemon.parent / "tests/bench/stopwatch"
    command = [*prefix, program, *map(str, (clients, runs, pause_ms, seconds)), *subject]
    lines = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return [Run(int(us) / 1000, ahead == b"1", int(start_us)) for us, ahead, start_us in map(bytes.split, lines)]


def verdict(what, value, unit, *, at_most=None, at_least=None):
    met = value <= at_most if at_least is None else value >= at_least
    target = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    print(f"  {'met   ' if met else 'MISSED'} {what}: {value:.2f} {unit} (target: {target})", flush=True)


def compare(what, figures, name):
    if OTHER + name in figures:
        print(f"         {what}: {figures[name] / figures[OTHER + name]:.3f} x the other build's", flush=True)


def builds(options):
    """The beginning of each build's names, and its folder."""
    return {"": None} | ({OTHER: options.against} if options.against else {})


def latency(subjects, command, runs, pause_ms):
    samples = defaultdict(list)
    for subject in subjects.values():
        stopwatch([*subject, *command], runs=5, pause_ms=pause_ms)
    for _ in range(runs // BLOCK):
        for name, subject in subjects.items():
            samples[name] += stopwatch([*subject, *command], runs=BLOCK, pause_ms=pause_ms)
    p50 = {name: statistics.median(run.ms for run in taken) for name, taken in samples.items()}
    print(f"\n{shlex.join(command)}: {runs} runs each, one every {pause_ms} ms")
    print(f"  {'':32}{'p50 ms':>9}{'p99 ms':>9}{'x bare':>9}{'x bwrap':>9}")
    for name, taken in samples.items():
        p99 = statistics.quantiles((run.ms for run in taken), n=100, method="inclusive")[98]
        hits = f"  ({sum(run.built_ahead for run in taken)} of {runs} found one waiting)" if name == AHEAD else ""
        ratios = f"{p50[name] / p50['bare']:9.2f}{p50[name] / p50['bubblewrap']:9.2f}"
        print(f"  {name:32}{p50[name]:9.2f}{p99:9.2f}{ratios}{hits}")
    return p50


def measure_true(subjects, options):
    p50 = latency(subjects, TRUE, options.runs, 20)
    for name in (AHEAD, ON_DEMAND, COMMAND_LINE, IN_SESSION):
        compare(f"time of {name}", p50, name)
    verdict("built ahead", p50[AHEAD] / p50["bare"], "x bare", at_most=2.5)
    verdict("on demand", p50[ON_DEMAND] / p50["bubblewrap"], "x bubblewrap", at_most=0.75)
    verdict("the whole command line", p50[COMMAND_LINE] / p50["bubblewrap"], "x bubblewrap", at_most=0.5)


def measure_python(subjects, options):
    wanted = ("bare", "bubblewrap", AHEAD, OTHER + AHEAD)
    p50 = latency({name: subject for name, subject in subjects.items() if name in wanted}, PYTHON, options.runs, 20)
    compare("time", p50, AHEAD)
    verdict("built ahead", p50[AHEAD] / p50["bare"], "x bare", at_most=1.05)


def measure_sustained(subjects, options):
    rates = {name: [] for name in subjects if not name.endswith((ON_DEMAND, COMMAND_LINE))}
    for _ in range(SUSTAINED_TURNS):
        for name, taken in rates.items():
            time.sleep(1)  # the kernel frees the namespaces of the one before in the background
            runs = stopwatch([*subjects[name], *TRUE], clients=CLIENTS, seconds=options.seconds)
            taken.append(len(runs) / options.seconds)
    print(f"\n/bin/true: {CLIENTS} clients for {options.seconds} s, {SUSTAINED_TURNS} turns each")
    for name, taken in rates.items():
        spread = f"({min(taken):.0f} to {max(taken):.0f})"
        print(f"  {name.replace(AHEAD, 'sallyport'):32}{statistics.mean(taken):9.0f} runs/s {spread}")
    totals = {name: sum(taken) for name, taken in rates.items()}
    compare("fresh sandboxes", totals, AHEAD)
    compare("commands", totals, IN_SESSION)
    verdict("fresh sandboxes", totals[AHEAD] / totals["bubblewrap"], "x bubblewrap", at_least=1.3)
    verdict("commands in a session", totals[IN_SESSION] / totals["bubblewrap"], "x bubblewrap", at_least=2.5)
    for name in (peer.split("=")[0] for peer in options.peer):
        verdict("commands in a session", totals[IN_SESSION] / totals[name], f"x {name}", at_least=1)


def pss_mib(pids):
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def cpu_us(pids):
    """Of all their threads, those that have ended too. The clock is the one that clock_getcpuclockid gives."""
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids) / 1000


def over_socket(daemon):
    return ["socket", daemon.socket, daemon.key_file]


def in_session(daemon, session=None):
    return ["session", (session or daemon.connect().open()).id, daemon.socket, daemon.key_file]


def loop_and_threads_us(pid):
    loop = int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1000
    return loop, cpu_us([pid]) - loop


def measure_loops(_subjects, options):
    seconds = SUSTAINED_TURNS * options.seconds
    print(f"\nThe daemon's processor time for one /bin/true, with {CLIENTS} clients for {seconds} s")
    print(f"  {'':48}{'loop, us':>10}{'threads, us':>13}{'full at, a second':>19}")
    for name, build in builds(options).items():
        with Daemon(build=build) as daemon:
            parts = dict(zip(("monitor", "core"), daemon.own_processes(), strict=True))
            for what, subject in ("run", over_socket(daemon)), ("command", in_session(daemon)):
                stopwatch([*subject, *TRUE], runs=BLOCK)
                before = {part: loop_and_threads_us(pid) for part, pid in parts.items()}
                count = len(stopwatch([*subject, *TRUE], clients=CLIENTS, seconds=seconds))
                rates = []
                for part, pid in parts.items():
                    spans = zip(before[part], loop_and_threads_us(pid), strict=True)
                    loop, threads = ((now - then) / count for then, now in spans)
                    rates.append(1e6 / max(loop, threads))
                    print(f"  {f'{name}the {part}, for a {what}':48}{loop:10.0f}{threads:13.0f}{rates[-1]:19.0f}")
                if (name, what) == ("", "run"):
                    verdict("the first to be full", min(rates), "runs/s", at_least=2000)


def stream_rate(daemon):
    size = 1024 * MIB
    command = ["run", "-n", "--output-limit", "1G", "--timeout", "5m", "--", "head", "-c", str(size), "/dev/zero"]
    started = time.monotonic()
    with daemon.start_cli(*command, program=daemon.programs.cli) as process:
        counted = subprocess.run(["wc", "-c"], stdin=process.stdout, stdout=subprocess.PIPE, check=True).stdout
    assert (process.returncode, int(counted)) == (0, size)
    return size / (time.monotonic() - started) / 1e6


def measure_stream(_subjects, options):
    rates = defaultdict(list)
    with contextlib.ExitStack() as stack:
        daemons = {name: stack.enter_context(Daemon(build=build)) for name, build in builds(options).items()}
        for _ in range(STREAM_TURNS):
            for name, daemon in daemons.items():
                rates[name].append(stream_rate(daemon))
        medians = {name: statistics.median(taken) for name, taken in rates.items()}
        print(f"\n1 GiB of streamed output, through the command line: the median of {STREAM_TURNS} turns")
        compare("rate", medians, "")
        verdict("rate", medians[""], "MB/s", at_least=150)
        verdict("the daemon's peak", daemons[""].memory_bytes("VmHWM") / MIB, "MiB", at_most=64)


def measure_idle(_subjects, _options):
    with Daemon() as daemon:
        stopwatch([*over_socket(daemon), *TRUE], runs=10, pause_ms=20)
        waiting = daemon.status()["capacity"]["warm_sandboxes"]
        wait_until(lambda: len(daemon.processes()) == 3 * waiting, "the pool to fill")
        time.sleep(3)  # for the first run's network namespace to be dropped
        before = cpu_us(daemon.own_processes()), cpu_us(daemon.processes())
        time.sleep(3)
        print(f"\nIdle for 3 s, with {waiting} sandboxes waiting")
        verdict("the daemon", pss_mib(daemon.own_processes()), "MiB PSS", at_most=8)
        verdict("each waiting sandbox", pss_mib(daemon.processes()) / waiting, "MiB PSS", at_most=2)
        verdict("the daemon", cpu_us(daemon.own_processes()) - before[0], "us of CPU", at_most=0)
        verdict("the waiting sandboxes", cpu_us(daemon.processes()) - before[1], "us of CPU", at_most=0)


def measure_crowd(_subjects, options):
    costs = defaultdict(list)
    with contextlib.ExitStack() as stack:
        daemons = {alive: stack.enter_context(Daemon(settings={"max_running": 256})) for alive in (20, 200)}
        for alive, daemon in daemons.items():
            holder = daemon.connect()
            for _ in range(alive):
                holder.start(["sleep", "600"], limits={"wall_ms": 600_000}, stream_output=True).wait_started()
        time.sleep(2)
        for _ in range(options.runs // BLOCK):
            for alive, daemon in daemons.items():
                before = cpu_us(daemon.own_processes())
                stopwatch([*over_socket(daemon), *TRUE], runs=BLOCK, pause_ms=10)
                costs[alive].append((cpu_us(daemon.own_processes()) - before) / BLOCK)
        client, times = daemons[200].connect(), []
        for _ in range(20):
            started = time.monotonic()
            assert client.call("status")["running"] == 200
            times.append((time.monotonic() - started) * 1000)
    few, many = statistics.median(costs[20]), statistics.median(costs[200])
    print(f"\nThe daemon's CPU for one more run: {few:.0f} us beside 20 runs, {many:.0f} us beside 200")
    verdict("cost a run at 200", many / few, "x that at 20", at_most=1)
    verdict("status at 200", statistics.median(times), "ms", at_most=20)


MEASURES = {
    "true": measure_true,
    "python": measure_python,
    "sustained": measure_sustained,
    "loops": measure_loops,
    "stream": measure_stream,
    "idle": measure_idle,
    "crowd": measure_crowd,
}


def parse_options():
    parser = argparse.ArgumentParser(prog="tests/bench/launch", description=__doc__)
    parser.add_argument("--only", action="append", choices=MEASURES, help="take only this measure; may be repeated")
    parser.add_argument("--runs", type=int, default=300, help="for each latency (default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=3, help="for each sustained turn (default: %(default)s)")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="another sandbox: the timed command is appended; the word {slot} becomes the client's number, from 0",
    )
    parser.add_argument("--against", metavar="FOLDER", help="another build of Sallyport, to be timed side by side")
    options = parser.parse_args()
    if options.runs < BLOCK or options.seconds < 1 or not all("=" in peer for peer in options.peer):
        parser.error(f"--runs is at least {BLOCK}, --seconds at least 1, and a --peer is NAME=COMMAND")
    options.runs -= options.runs % BLOCK
    return options


def spawned(program, *arguments):
    return ["spawn", shutil.which(program) or sys.exit(f"{program} is not installed"), *arguments]


def describe_machine(daemon):
    cpu = next((line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line), ": ?")
    print(f"{os.cpu_count()} x{cpu.split(':')[1]}, Linux {platform.release()}, cgroup {daemon.status()['cgroup']}")
    print(f"load average {os.getloadavg()[0]:.2f}")


def main():
    options = parse_options()
    with contextlib.ExitStack() as stack:
        subjects = {"bare": ["spawn"]}
        for name, build in builds(options).items():
            warm = stack.enter_context(Daemon(build=build))
            cold = stack.enter_context(Daemon(build=build, settings={"warm_sandboxes": 0}))
            cli = spawned(warm.programs.cli, "run", "--socket", warm.socket, "--key", warm.key_file, "--")
            subjects |= {name + AHEAD: over_socket(warm), name + ON_DEMAND: over_socket(cold), name + COMMAND_LINE: cli}
            subjects[name + IN_SESSION] = in_session(warm)
        subjects["bubblewrap"] = spawned("bwrap", *BUBBLEWRAP)
        for name, command in (peer.split("=", 1) for peer in options.peer):
            subjects[name] = spawned(*shlex.split(command))
        describe_machine(warm)
        for name in options.only or MEASURES:
            MEASURES[name](subjects, options)


if __name__ == "__main__":
    main()
