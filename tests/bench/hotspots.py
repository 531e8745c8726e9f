"""Samples every processor while /bin/true is run, and says where the time between request and result goes."""

import argparse
import bisect
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from launch import CLIENTS, TRUE, in_session, over_socket, stopwatch

from support import Daemon

SAMPLE_US = 200
USER = "(user mode)"
# A launcher is named after its descriptor until it renames itself. Its two children keep its name.
PROCESSES = {
    "sallyportd": "monitor",
    "sallyportd-core": "core",
    "7": "sandbox",
    "sallyport-launc": "sandbox",
    "sallyport-init": "sandbox",
    "sallyport-next": "sandbox",
    "true": "program",
    "stopwatch": "client",
}
KERNEL_THREADS = ("kworker", "ksoftirqd", "rcu_")
DISPATCHERS = re.compile(r"x64_sys_call|do_syscall_64|invoke_syscall|worker_thread|process_(one|scheduled)_work")
CASES = {
    "ahead": ({}, {"runs": 500, "pause_ms": 20}),
    "demand": ({"warm_sandboxes": 0}, {"runs": 500, "pause_ms": 20}),
    "session": ({}, {"runs": 500, "pause_ms": 20}),
    "sustained": ({}, {"clients": CLIENTS, "seconds": 5}),
    "commands": ({}, {"clients": CLIENTS, "seconds": 5}),
}


def activity(kernel_frames):
    """The call, fault or deferred work that a stack is part of. Its frames go from the outermost in."""
    if not kernel_frames:
        return USER
    if "handle_softirqs" in kernel_frames:
        return "deferred freeing"
    dispatchers = [i for i, frame in enumerate(kernel_frames[:-1]) if DISPATCHERS.match(frame)]
    if dispatchers:
        return re.sub(r"^(__\w+?_sys_|ksys_|do_)", "", kernel_frames[dispatchers[-1] + 1])
    return "page faults" if any("page_fault" in frame or "mem_abort" in frame for frame in kernel_frames) else "other"


def samples(recording):
    """Gives (microseconds, process, activity) for all that the runs may have caused."""
    command = ["perf", "script", "-i", recording, "-F", "comm,time,ip,sym,dso"]
    for sample in subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip().split("\n\n"):
        head, *frames = sample.splitlines()
        name, seconds = head.rstrip(": ").strip().rsplit(maxsplit=1)
        process = "kernel threads" if name.startswith(KERNEL_THREADS) else PROCESSES.get(name)
        if process:
            kernel_frames = [frame.split()[1] for frame in reversed(frames) if "[kernel" in frame]
            yield float(seconds) * 1e6, process, activity(kernel_frames)


def during(runs, taken):
    """One client's runs do not overlap, and what happens between them delays none."""
    starts = [run.start_us for run in runs]
    for sample in taken:
        latest = bisect.bisect(starts, sample[0]) - 1
        if latest >= 0 and sample[0] <= starts[latest] + runs[latest].ms * 1000:
            yield sample


def profile(case):
    settings, load = CASES[case]
    with Daemon(settings=settings) as daemon, tempfile.TemporaryDirectory() as folder:
        recording = f"{folder}/perf.data"
        perf = f"perf record -q -a -g -e cpu-clock -c {SAMPLE_US * 1000} -k monotonic -o {recording} --".split()
        subject = [*(in_session if case in ("session", "commands") else over_socket)(daemon), *TRUE]
        runs = stopwatch(subject, prefix=perf, **load)
        taken = list(samples(recording) if "clients" in load else during(runs, samples(recording)))
    spent = defaultdict(Counter)
    for _, process, what in taken:
        spent[process][what] += SAMPLE_US / len(runs)
    total = sum(costs.total() for costs in spent.values())
    in_kernel = 1 - sum(costs[USER] for costs in spent.values()) / total
    print(f"\n{case}: {len(runs)} runs, p50 {statistics.median(run.ms for run in runs):.2f} ms")
    print(f"  {total:.0f} us of processor time a run, {in_kernel:.0%} of it in the kernel")
    for process, costs in sorted(spent.items(), key=lambda item: -item[1].total()):
        largest = ", ".join(f"{what} {us:.0f}" for what, us in costs.most_common(16) if us >= total / 250)
        print(f"  {process:15}{costs.total():6.0f}  {largest}")


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/profile", description=__doc__)
    parser.add_argument("--only", action="append", choices=CASES, help="profile only this case; may be repeated")
    for case in parser.parse_args().only or CASES:
        profile(case)


if __name__ == "__main__":
    main()
