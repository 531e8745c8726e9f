"""A result says truly how the program ended."""

import contextlib
import errno
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import (
    CGROUP_VERSION,
    MIB,
    SLOWDOWN,
    descendants,
    is_alive,
    patience,
    proc_status,
    stop_process,
    unb64,
    wait_until,
)

SHORT_MS = int(400 * SLOWDOWN)

STUBBORN = r"""
#include <signal.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_IGN);
    if (write(1, "before\n", 7) != 7) return 1;
    if (argc > 2) { fork(); fork(); }
    for (;;) if (strcmp(argv[1], "sleep") == 0) pause();
}
"""

# touch MIB PROCESSES: the memory is split among the processes, and all of them hold their share at once.
TOUCH = r"""
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int processes = atoi(argv[2]), full[2];
    long share = (atol(argv[1]) << 20) / processes;
    char byte;
    if (pipe(full) < 0) return 1;
    for (int i = 0; i < processes; i++) {
        if (processes > 1 && fork() != 0) continue;
        volatile char *memory = malloc(share);
        if (!memory) return 3;
        for (long at = 0; at < share; at += 4096) memory[at] = 1;
        close(full[1]);
        return read(full[0], &byte, 1);
    }
    close(full[1]);
    while (wait(NULL) > 0) continue;
}
"""

# Takes its cgroup to within 1 MiB of 256, gives that back, and when stdin ends takes 240 MiB.
PEAK_THEN_GROW = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
static long used(void) {
    char text[32] = "";
    int file = open("/sys/fs/cgroup/memory.current", O_RDONLY);
    if (file < 0) file = open("/sys/fs/cgroup/memory/memory.usage_in_bytes", O_RDONLY);
    if (read(file, text, 31) <= 0) exit(1);
    close(file);
    return atol(text);
}
int main(void) {
    char byte, *memory = mmap(NULL, 256 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 256 << 20, MADV_NOHUGEPAGE);
    for (char *at = memory; used() < 255 << 20; at += 1 << 16) memset(at, 1, 1 << 16);
    madvise(memory, 256 << 20, MADV_DONTNEED);
    if (write(1, "peaked\n", 7) != 7 || read(0, &byte, 1) != 0) return 1;
    memset(memory, 1, 240 << 20);
}
"""


def verdict(result):
    return result["outcome"], result["exit_code"], result["signal"], result["killed_by"]


@pytest.mark.parametrize("code", [0, 1, 124, 125, 126, 127, 137, 255])
def test_an_exit_code_is_never_taken_for_something_else(client, code):
    result = client.run(f"echo out; echo err >&2; exit {code}")
    assert verdict(result) == ("exited", code, None, None)
    assert (result.stdout, result.stderr, result["exec_errno"]) == (b"out\n", b"err\n", None)


@pytest.mark.parametrize(
    ("statement", "number"),
    [("abort()", 6), ("return *(volatile int *)0", 11), ("raise(SIGKILL)", 9), ("raise(SIGXCPU)", 24)],
)
def test_a_signal_of_the_programs_own_making(client, probe, statement, number):
    source = f"#include <signal.h>\n#include <stdlib.h>\nint main(void) {{ {statement}; }}"
    result = client.run(["./p"], files={"p": probe(source)})
    assert verdict(result)[:3] == ("signaled", None, number)


@pytest.mark.cgroup
@pytest.mark.parametrize("processes", [1, 8])
def test_memory_limit(client, probe, processes):
    result = client.run(["./p", "256", str(processes)], files={"p": probe(TOUCH)}, limits={"memory_bytes": 64 * MIB})
    assert (result["outcome"], result["killed_by"]) == ("memory_limit", "kernel")
    assert 48 * MIB < result["usage"]["memory_peak_bytes"] < 72 * MIB


@pytest.mark.cgroup
def test_scratch_files_count_as_memory(client):
    result = client.run("head -c 100M /dev/zero > /tmp/big", limits={"memory_bytes": 32 * MIB})
    assert result["outcome"] == "memory_limit"


@pytest.mark.cgroup
def test_a_small_run_after_a_big_one_has_its_own_peak(client, probe):
    big = client.run(["./p", "100", "1"], files={"p": probe(TOUCH)})
    small = client.run(["true"])
    big.check()
    small.check()
    assert big["usage"]["memory_peak_bytes"] >= 100 * MIB
    assert 0 < small["usage"]["memory_peak_bytes"] < 16 * MIB


@pytest.mark.parametrize("no_cgroup", [False, True])
def test_the_resident_peak_is_that_of_the_largest_process(make_daemon, probe, no_cgroup):
    client = make_daemon(no_cgroup=no_cgroup).connect()
    files = {"p": probe(TOUCH)}
    result = client.run("head -c 40M /dev/zero > /tmp/big; ./p 48 2", files=files, cgroup="optional")
    assert 23 * MIB < result["usage"]["rss_peak_bytes"] < 36 * MIB
    assert json.loads(unb64(result["receipt"]["payload"]))["predicate"]["usage"] == result["usage"]


def test_the_resident_peak_counts_a_process_that_was_left_behind(client):
    script = "mkfifo f; dd if=/dev/zero bs=24M status=none > f & exec 3< f; head -c 1 <&3"
    assert client.run(script)["usage"]["rss_peak_bytes"] > 23 * MIB


@pytest.mark.cgroup
def test_a_kill_for_a_limit_above_the_run_is_not_its_memory_limit(make_daemon, probe):
    """The run's peak has been at its own limit, as page cache would take it there."""
    daemon = make_daemon()
    client = daemon.connect()
    options = {"stream_stdin": True, "stream_output": True, "limits": {"memory_bytes": 256 * MIB}}
    run = client.start(["./p"], files={"p": probe(PEAK_THEN_GROW)}, **options).wait_output(b"peaked\n")
    workload = str(daemon.sandbox_of("p").workload)
    name = "memory.max" if CGROUP_VERSION == "v2" else "memory.limit_in_bytes"
    folders = [folder for folder in daemon.cgroup.children() if (folder / name).exists()]
    (own,) = (folder for folder in folders if workload in (folder / "cgroup.procs").read_text().split())
    Path(f"/proc/{workload}/oom_score_adj").write_text("1000")  # so that the daemon is never the one to go
    for knob in (own.parent / name, own.parent / "memory.memsw.limit_in_bytes"):
        if knob.exists():
            knob.write_text(str(192 * MIB))
    if (own.parent / "memory.swap.max").exists():
        (own.parent / "memory.swap.max").write_text("0")
    run.write(eof=True)
    result = run.result()
    assert result["usage"]["memory_peak_bytes"] >= 255 * MIB
    assert verdict(result) == ("signaled", None, signal.SIGKILL, "kernel")


@pytest.mark.parametrize("score", [-1000, 300])
def test_a_sandbox_does_not_inherit_the_daemons_oom_score(make_daemon, score):
    def scored(*scores):
        return ["sh", "-c", "".join(f"echo {n} > /proc/self/oom_score_adj && " for n in scores) + 'exec "$@"', "sh"]

    if subprocess.run([*scored(score, 0), "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("the kernel does not let us set that score and take it back")
    daemon = make_daemon(prefix=scored(score))
    assert Path(f"/proc/{daemon.pid}/oom_score_adj").read_text() == f"{score}\n"
    assert daemon.connect().run(["cat", "/proc/self/oom_score_adj"]).check() == "0\n"


@pytest.mark.parametrize("arguments", [["spin"], pytest.param(["spin", "in four"], marks=pytest.mark.cgroup)], ids=str)
def test_cpu_timeout(client, probe, arguments):
    result = client.run(["./p", *arguments], files={"p": probe(STUBBORN)}, limits={"cpu_ms": SHORT_MS})
    assert (result["outcome"], result["exit_code"], result.stdout) == ("cpu_timeout", None, b"before\n")
    assert SHORT_MS * 900 <= result["usage"]["cpu_us"] < SHORT_MS * 3000


@pytest.mark.parametrize(("cpu_ms", "seconds"), [(1, 3), (5000, 11), (5001, 13)])
def test_the_kernels_cpu_limit_leaves_room_for_its_coarse_count(client, cpu_ms, seconds):
    result = client.run(["true"], limits={"cpu_ms": cpu_ms})
    assert result["controls"]["rlimits"]["cpu_seconds"] == seconds


@pytest.mark.long
def test_a_program_that_the_ticks_overcharge_gets_all_of_its_time(client, probe):
    """Where it shares a core with the reader of its output, the kernel's ticks run well ahead of its time."""
    program = probe('#include <unistd.h>\nint main(void) { while (write(2, "Some debug output.\\n", 19)) {} }')
    limits = {"cpu_ms": 15_000, "wall_ms": int(patience(120) * 1000), "stderr_bytes": 1000}
    result = client.run(["./p"], files={"p": program}, limits=limits, cpus=1)
    assert (result["outcome"], result["killed_by"]) == ("cpu_timeout", "supervisor")


@pytest.mark.parametrize("how", ["spin", "sleep"])
def test_wall_timeout(client, probe, how):
    result = client.run(["./p", how], files={"p": probe(STUBBORN)}, limits={"wall_ms": SHORT_MS, "cpu_ms": 60_000})
    assert (result["outcome"], result["killed_by"], result.stdout) == ("wall_timeout", "supervisor", b"before\n")
    assert result["usage"]["wall_us"] >= SHORT_MS * 1000


@pytest.mark.parametrize("ending", ["return 0", "return 3", "abort()"])
def test_cpu_time_just_over_the_limit_is_a_timeout_however_the_program_ends(client, probe, ending):
    spin = "for (clock_t start = clock(); clock() - start < 20000;) continue"
    source = f"#include <stdlib.h>\n#include <time.h>\nint main(void) {{ {spin}; {ending}; }}"
    program = probe(source)
    results = [client.run(["./p"], files={"p": program}, limits={"cpu_ms": limit}) for limit in [20] * 8 + [19, 21, 22]]
    over = [result for result in results if result["usage"]["cpu_us"] > result["limits"]["cpu_ms"] * 1000]
    assert {verdict(result)[:3] for result in over} <= {("cpu_timeout", None, None)}
    assert over


def test_a_program_found_dead_after_its_time_has_timed_out(daemon, client):
    wall_s = patience(0.5)
    run = client.hold(limits={"wall_ms": int(wall_s * 1000)})
    sandbox = daemon.sandbox_of("cat")
    os.kill(sandbox.supervisor, signal.SIGSTOP)
    time.sleep(wall_s)
    run.write(eof=True)
    wait_until(lambda: not is_alive(sandbox.workload), "the program to end")
    os.kill(sandbox.supervisor, signal.SIGCONT)
    assert verdict(run.result()) == ("wall_timeout", None, None, None)


def test_a_program_that_stops_itself_still_times_out(client):
    result = client.run("kill -STOP $$", limits={"wall_ms": SHORT_MS})
    assert (result["outcome"], result["killed_by"]) == ("wall_timeout", "supervisor")


def test_writing_the_files_is_not_the_programs_time(client, probe):
    """The program's own clock has counted the writing, and the last file shows when that ended."""
    source = r"""
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
int main(void) {
    struct stat last;
    if (stat("p", &last) < 0) return 1;
    printf("%ld %ld", (long)clock(), last.st_mtim.tv_sec * 1000000 + last.st_mtim.tv_nsec / 1000);
}
"""
    files = {f"d/{number}": "x" for number in range(int(9999 / SLOWDOWN))} | {"p": probe(source)}
    result = client.run(["./p"], files=files)
    answered_us = time.time() * 1e6
    all_cpu_us, written_us = map(int, result.check().split())
    assert result["usage"]["wall_us"] <= answered_us - written_us
    assert result["usage"]["cpu_us"] < max(all_cpu_us / 2, all_cpu_us - 800_000)


@contextlib.contextmanager
def core_stopped_during_the_files(daemon, client, command, **fields):
    """The files do not fit in the pipe, so their writing lasts until the core goes on."""
    files = {f"{'d/' * 4}{number}": "x" * 100 for number in range(10_000)}
    run = client.start(command, files=files, stream_output=True, **fields).wait_started()
    os.kill(daemon.core, signal.SIGSTOP)
    try:
        yield run
    finally:
        os.kill(daemon.core, signal.SIGCONT)


@pytest.mark.skipif(SLOWDOWN > 1, reason="the files alone may use up their allowance")
def test_slow_files_bring_on_neither_the_timeout_nor_the_backstop(daemon, client):
    with core_stopped_during_the_files(daemon, client, ["true"], limits={"wall_ms": 500, "cpu_ms": 60_000}) as run:
        time.sleep(4)
    assert verdict(run.result()) == ("exited", 0, None, None)


@pytest.mark.long
def test_files_that_never_arrive_do_not_hold_the_clock_for_ever(daemon, client):
    with core_stopped_during_the_files(daemon, client, ["true"], limits={"wall_ms": 100, "cpu_ms": 60_000}) as run:
        time.sleep(11)
    result = run.result()
    assert (result["outcome"], result["killed_by"]) == ("wall_timeout", "supervisor")


def test_a_run_can_be_cancelled_while_its_files_are_written(client):
    run = client.start("sleep 999", files={str(number): "x" for number in range(10_000)}, stream_output=True)
    run.wait_started().cancel()
    assert verdict(run.result()) == ("cancelled", None, None, "client")


def supervisor_stopped_during_the_files(daemon, client, command):
    """Returns the run, its workload and its last file. If the files win the race, it starts anew."""
    files = {str(number): "x" for number in range(int(9999 / SLOWDOWN))} | {"z": "x"}
    for _ in range(20):
        run = client.start(command, files=files, stream_stdin=True).wait_started()
        supervisor, workload = daemon.processes()[1:]
        stop_process(supervisor)
        last = Path(f"/proc/{workload}/cwd/z")
        if not last.exists():
            return run, workload, last
        os.kill(supervisor, signal.SIGCONT)
        run.cancel()
        run.result()
        wait_until(lambda: not daemon.processes(), "the sandbox to go")
    raise AssertionError("the files were always written too soon")


def test_a_program_does_not_start_until_the_daemon_is_told_that_its_clock_has(daemon, client):
    """Or the backstop would still allow for the files, and come 10 s late."""
    run, workload, last = supervisor_stopped_during_the_files(daemon, client, ["cat"])
    wait_until(lambda: last.exists() and last.stat().st_size == 1, "the last file")
    wait_until(lambda: proc_status(workload)["State"][0] == "S", "the workload to wait")
    status = proc_status(workload)
    os.kill(int(status["PPid"]), signal.SIGCONT)
    assert status["Name"] != "cat"
    run.write(b"after", eof=True)
    assert run.result().check() == "after"


@pytest.mark.parametrize("files", [{}, {"a": "b"}], ids=["plain", "files"])
def test_the_backstop_ends_a_run_whose_supervisor_is_stopped(daemon, client, files):
    wall_s = patience(1.5)
    began = time.monotonic()
    run = client.start("echo before; exec sleep 999", files=files, limits={"wall_ms": int(wall_s * 1000)})
    sandbox = daemon.sandbox_of("sleep")
    os.kill(sandbox.supervisor, signal.SIGSTOP)
    result = run.result()
    assert (result["outcome"], result["killed_by"], result.stdout) == ("wall_timeout", "backstop", b"before\n")
    assert wall_s + 3 <= time.monotonic() - began < wall_s + 3 + patience(3)
    assert not is_alive(sandbox.workload)


@pytest.mark.parametrize("cap", [0, 1, 4097, 8 * MIB])
def test_output_limit_keeps_exactly_the_first_bytes(client, cap):
    result = client.run(["yes"], limits={"output_bytes": cap})
    assert (result["outcome"], result["killed_by"]) == ("output_limit", "daemon")
    assert result.stdout == (b"y\n" * cap)[:cap]


def test_the_output_limit_covers_both_streams_together(client):
    result = client.run("head -c 600 /dev/zero; head -c 600 /dev/zero >&2", limits={"output_bytes": 1000})
    assert result["outcome"] == "output_limit"
    assert len(result.stdout + result.stderr) == 1000


def test_output_that_just_fits_is_no_offence(client):
    assert client.run("printf 12345", limits={"output_bytes": 5}).check() == "12345"


@pytest.mark.parametrize("background", ["sleep 999 &", "setsid sleep 999 > /dev/null 2>&1 &"])
def test_background_processes_are_dead_when_the_result_comes(daemon, client, background):
    run = client.start(f"{background} echo ok; exec cat", stream_stdin=True, stream_output=True).wait_output(b"ok\n")
    supervisor = daemon.sandbox_of("cat").supervisor
    workload = descendants(supervisor)
    assert len(workload) == 2
    run.write(eof=True)
    assert verdict(run.result()) == ("exited", 0, None, None)
    assert not any(map(is_alive, workload))


def test_bytes_that_are_not_text_come_back_exactly(client):
    assert client.run(r"printf '\377\0'").stdout == b"\xff\0"
    everything = bytes(range(256)) * 1000
    assert client.run(["cat"], stdin=everything).stdout == everything


@pytest.mark.parametrize(
    ("program", "number"),
    [
        ("no-such-program", errno.ENOENT),
        ("/no/such/path", errno.ENOENT),
        ("./plain", errno.EACCES),
        ("/usr", errno.EACCES),
    ],
)
def test_exec_failed(client, program, number):
    result = client.run([program], files={"plain": "#!/bin/sh\n"})
    assert verdict(result)[:3] == ("exec_failed", None, None)
    assert (result["exec_errno"], result["exec_step"]) == (number, "exec")


def test_a_missing_working_directory(client):
    result = client.run(["true"], cwd="/work/absent")
    assert (result["outcome"], result["exec_errno"], result["exec_step"]) == ("exec_failed", errno.ENOENT, "cwd")


@pytest.mark.parametrize("victim", ["launcher", "supervisor"])
def test_a_run_whose_keeper_is_killed_is_lost(daemon, client, victim):
    run = client.hold()
    sandbox = daemon.sandbox_of("cat")
    os.kill(getattr(sandbox, victim), signal.SIGKILL)
    assert verdict(run.result())[:3] == ("lost", None, None)
    assert not is_alive(sandbox.workload)
    assert client.run("echo next").check() == "next\n"


@pytest.mark.cgroup
def test_socket_buffers_cannot_outgrow_the_memory_limit(client):
    script = """
import socket
server, held, pairs = socket.create_server(("127.0.0.1", 0)), 0, []
while held < 96 << 20 and len(pairs) < 64:
    pairs.append((socket.create_connection(server.getsockname()), server.accept()))
    pairs[-1][0].setblocking(False)
    try:
        while held < 96 << 20:
            held += pairs[-1][0].send(bytes(65536))
    except BlockingIOError:
        pass
print(held >> 20)
"""
    result = client.run(["python3", "-c", script], limits={"memory_bytes": 32 * MIB})
    assert result["outcome"] == "memory_limit" or int(result.check()) < 48
