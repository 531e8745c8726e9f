"""Round trips between two small C programs, over bare pipes and through `pair` in turns. See docs/judging.md."""

import argparse
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from launch import describe_machine, verdict

from support import Daemon, b64, programs
from support.client import Result

RALLY = programs().daemon.parent / "tests/bench/rally"
TARGET = 1.5


def bare(trips, cores):
    """Gives the seconds of the round trips, and those of the whole with its start and end."""

    def on(core):
        return [RALLY] if core is None else ["taskset", "-c", str(core), RALLY]

    pipe, began = subprocess.PIPE, time.monotonic()
    with subprocess.Popen(on(cores[1]), stdin=pipe, stdout=pipe) as other:
        streams = {"stdin": other.stdout, "stdout": other.stdin, "stderr": pipe}
        asked = subprocess.run([*on(cores[0]), str(trips)], **streams, check=True)
    return float(asked.stderr), time.monotonic() - began


def paired(client, trips, scope):
    """The same two figures. The whole includes signing, and building both sandboxes."""
    files = {"rally": {"data": b64(RALLY.read_bytes()), "executable": True}}
    fields = {"pair": secrets.token_hex(16), "files": files, "limits": {"wall_ms": 600_000}, **scope}
    began = time.monotonic()
    first, second = (client.envelope(["./rally", *count], **fields) for count in ([str(trips)], []))
    answer = client.call("pair", {"first": first, "second": second})
    whole = time.monotonic() - began
    asker, other = Result(answer["first"]), Result(answer["second"])
    asker.check()
    other.check()
    return float(asker.stderr), whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips", type=int, default=20_000, help="round trips in a turn (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=15, help="turns of each kind (default: %(default)s)")
    options = parser.parse_args()
    if options.trips < 1 or options.rounds < 1:
        parser.error("--trips and --rounds must be 1 or more")

    # Whether the two share a core matters more than anything else, so each route is compared with its like.
    placements, cores = {"unpinned": ([None, None], {})}, sorted(os.sched_getaffinity(0))
    if len(cores) > 1:
        placements["a core each"] = (cores[-2:], {"cpus": 1})
    bares, pairs = defaultdict(list), defaultdict(list)
    with Daemon() as daemon:
        client = daemon.connect()
        describe_machine(daemon)
        for _ in range(options.rounds):
            for name, (pins, scope) in placements.items():
                bares[name].append(bare(options.trips, pins))
                pairs[name].append(paired(client, options.trips, scope))

    print(f"{options.trips} round trips, {options.rounds} rounds\n")
    print("| Placement | Route | Median, ms | Range | With start and end |\n|---|---|---|---|---|")
    for name in placements:
        for route, turns in (("bare pipes", bares[name]), ("`pair`", pairs[name])):
            trips, whole = ([1000 * seconds for seconds in column] for column in zip(*turns, strict=True))
            spread = f"{min(trips):.0f}-{max(trips):.0f}"
            print(f"| {name} | {route} | {statistics.median(trips):.0f} | {spread} | {statistics.median(whole):.0f} |")
    print()
    for name in placements:
        ours, theirs = (statistics.median(trips for trips, _ in turns[name]) for turns in (pairs, bares))
        verdict(name, ours / theirs, "x bare pipes", at_most=TARGET)


if __name__ == "__main__":
    main()
