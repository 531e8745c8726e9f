"""Sends requests through three NATS servers to five hosts, while all of those and the gateways are killed or cut off.

Every call on a connection that lasts must get exactly one answer, every request must end, and no id may be released
twice in all the audit logs together.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time

from fleets import Fleet

from support import ORDINARY_UID, Client, unb64, wait_until
from support.audit import assert_intact
from support.keys import run_id

CLIENTS = 4
WINDOW = 8
TWIN_SHARE = 0.1  # of the envelopes, sent through two gateways at once
ANSWER_PATIENCE_S = 60
RETRY_PAUSE_S = 0.2
PASSING = ("BUSY", "SHUTTING_DOWN")


def ip(*arguments):
    subprocess.run(["ip", *map(str, arguments)], check=True)


def prepare_network():
    """Moves the rule for local addresses back, so that one can be put before it."""
    if subprocess.check_output(["ip", "link", "show", "up"]):
        sys.exit("start this with tests/fleet/soak, which gives it a network namespace of its own")
    ip("link", "set", "lo", "up")
    ip("rule", "add", "pref", 100, "lookup", "local")
    ip("rule", "del", "pref", 0)


class Chaos:
    """One fault at a time in each of its threads, so that they overlap."""

    def __init__(self, fleet, uids, seed):
        self.fleet, self.uids = fleet, uids
        self.counts = collections.Counter()
        self.done = threading.Event()
        self.failures = []
        groups = [
            ([self.kill_host, self.kill_daemon, self.kill_agent, self.cut_host], (1, 5)),
            ([self.kill_gateway], (3, 10)),
            ([self.kill_server, self.cut_server], (10, 20)),  # an election takes up to 9 s
        ]
        self.threads = [
            threading.Thread(target=self.repeat, args=(*group, random.Random(seed + number)))
            for number, group in enumerate(groups)
        ]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        for thread in self.threads:
            thread.join()
        assert not self.failures, self.failures

    def repeat(self, faults, pause_s, chance):
        try:
            for fault in itertools.cycle(faults):
                if self.done.wait(chance.uniform(*pause_s)):
                    return
                fault(chance)
                self.counts[fault.__name__] += 1
        except Exception as failure:
            self.failures.append(failure)

    def revive(self, program):
        """As its service manager would: it cannot start while JetStream has no leader, or its server is cut off."""

        def has_started():
            with contextlib.suppress(AssertionError):
                return program.start()
            program.kill()
            time.sleep(0.5)
            return False

        wait_until(has_started, f"{program.log_path.name} to start", 120)

    def cut(self, program, chance):
        """Drops every packet that the program sends."""
        rule = ["pref", 10, "uidrange", f"{self.uids[program]}-{self.uids[program]}", "blackhole"]
        ip("rule", "add", *rule)
        time.sleep(chance.uniform(0.5, 6))
        ip("rule", "del", *rule)

    def kill_host(self, chance):
        host = chance.choice(self.fleet.hosts)
        host.kill()
        time.sleep(chance.uniform(0, 5))
        host.daemon.start()
        self.revive(host.agent)

    def kill_daemon(self, chance):
        host = chance.choice(self.fleet.hosts)
        host.daemon.kill()
        time.sleep(chance.uniform(0, 2))
        host.daemon.start()

    def kill_agent(self, chance):
        agent = chance.choice(self.fleet.hosts).agent
        agent.kill()
        self.revive(agent)

    def cut_host(self, chance):
        self.cut(chance.choice(self.fleet.hosts).agent, chance)

    def kill_gateway(self, chance):
        gateway = chance.choice(self.fleet.gateways)
        gateway.kill()
        self.revive(gateway)

    def kill_server(self, chance):
        server = chance.choice(self.fleet.servers)
        server.kill()
        time.sleep(chance.uniform(0, 4))
        self.revive(server)

    def cut_server(self, chance):
        self.cut(chance.choice(self.fleet.servers), chance)


class Sender:
    """A client that never signs a request twice, and sends it again until it has an answer that is final."""

    def __init__(self, fleet, numbers, seed):
        self.fleet, self.numbers, self.chance = fleet, numbers, random.Random(seed)
        self.waiting = collections.deque()  # of (not before, envelope)
        self.twins = collections.deque()  # from other senders
        self.peers = []
        self.endings = []  # of (id, what became of it)
        self.expected = {}
        self.resends = 0

    def next_envelope(self, client):
        if self.waiting and self.waiting[0][0] <= time.monotonic():
            self.resends += 1
            return self.waiting.popleft()[1]
        if self.twins:
            return self.twins.popleft()
        if len(self.waiting) >= WINDOW or (number := next(self.numbers, None)) is None:
            return None
        argv = ["sh", "-c", f"sleep 0.2; echo {number}"] if number % 20 == 0 else ["echo", str(number)]
        envelope = client.envelope(argv)
        self.expected[run_id(envelope)] = f"{number}\n".encode()
        if self.chance.random() < TWIN_SHARE:
            self.chance.choice(self.peers).twins.append(envelope)
        return envelope

    def take(self, envelope, answer):
        data = answer.get("error", {}).get("data", {})
        if data.get("reason") in PASSING or data.get("state") in ("queued", "running"):
            self.waiting.append((time.monotonic() + RETRY_PAUSE_S, envelope))
        elif "result" in answer:
            assert answer["result"]["run"] == run_id(envelope)
            self.endings.append((run_id(envelope), answer["result"]["outcome"], unb64(answer["result"]["stdout"])))
        else:
            self.endings.append(
                (run_id(envelope), f"{data['reason']} {data.get('state', answer['error']['message'])}", None)
            )

    def converse(self, client, in_flight):
        """Returns when there is nothing left to send. An answer to no call in flight is an error, and so is silence."""
        client.socket.settimeout(ANSWER_PATIENCE_S)
        while True:
            while len(in_flight) < WINDOW and (envelope := self.next_envelope(client)):
                in_flight[None] = envelope  # in case the sending fails
                in_flight[client.send("run", envelope)] = envelope
                del in_flight[None]
            if in_flight:
                answer = client.receive()
                if "id" in answer:
                    self.take(in_flight.pop(answer["id"]), client.answers.pop(answer["id"]))
            elif self.waiting:
                time.sleep(RETRY_PAUSE_S / 4)
            else:
                return

    def run(self):
        scope = {"cgroup": "optional"} if self.fleet.hosts[0].daemon.no_cgroup else None
        while True:
            in_flight = {}
            try:
                with Client(self.chance.choice(self.fleet.gateways).socket, self.fleet.key, scope) as client:
                    assert client.hello
                    return self.converse(client, in_flight)
            except (EOFError, ConnectionError, FileNotFoundError):
                self.waiting.extend((0, envelope) for envelope in in_flight.values())
                time.sleep(RETRY_PAUSE_S / 4)


def send_all(fleet, count, seed):
    numbers = iter(range(count))
    senders = [Sender(fleet, numbers, seed + 100 + number) for number in range(CLIENTS)]
    for sender in senders:
        sender.peers = [other for other in senders if other is not sender]
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        for future in [pool.submit(sender.run) for sender in senders]:
            future.result()
    return senders


def judge(fleet, senders, count):
    expected = {run: output for sender in senders for run, output in sender.expected.items()}
    releases = collections.Counter(run for host in fleet.hosts for run in host.released())
    endings = collections.defaultdict(list)
    for run, ending, output in itertools.chain.from_iterable(sender.endings for sender in senders):
        endings[run].append(ending)
        if ending == "exited":
            assert (output, releases[run]) == (expected[run], 1), (run, output, releases[run])

    order = ["exited", "cancelled", "REPLAYED finished", "lost", "REPLAYED lost"]
    assert not (odd := {ending for each in endings.values() for ending in each} - set(order)), odd
    best = {run: min(each, key=order.index) for run, each in endings.items()}
    lost = [run for run, ending in best.items() if ending.endswith("lost")]
    figures = {
        "requests": len(expected),
        "answered": len(endings),
        "sent_twice_at_once": sum(len(each) > 1 for each in endings.values()),
        "sent_again": sum(sender.resends for sender in senders),
        "endings": collections.Counter(best.values()),
        "lost_and_never_released": sum(releases[run] == 0 for run in lost),
        "released": len(releases),
        "released_twice": sum(times > 1 for times in releases.values()),
        "released_by_host": [len(host.released()) for host in fleet.hosts],
    }
    print(json.dumps(figures, indent=2))
    assert (figures["requests"], figures["answered"], figures["released_twice"]) == (count, count, 0)
    assert releases.keys() <= expected.keys()
    assert figures["endings"]["exited"] >= 0.9 * count, "too few ran for the rest to mean much"
    for host in fleet.hosts:
        assert_intact(host.daemon.state_dir)


def main():
    parser = argparse.ArgumentParser(prog="tests/fleet/soak", description=__doc__)
    parser.add_argument("--requests", type=int, default=20000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.umask(0o022)
    prepare_network()

    # A uid each, by which one program's packets can be dropped.
    server_uids, host_uids = range(ORDINARY_UID, ORDINARY_UID + 3), range(ORDINARY_UID + 3, ORDINARY_UID + 8)
    with Fleet(for_anyone=True) as fleet:
        fleet.add_cluster(server_uids)
        for uid in host_uids:
            fleet.add_host(uid=uid, max_running=4)
        for _ in range(2):
            fleet.add_gateway()
        uids = dict(
            zip([*fleet.servers, *(host.agent for host in fleet.hosts)], [*server_uids, *host_uids], strict=True)
        )
        began = time.monotonic()
        with Chaos(fleet, uids, options.seed) as chaos:
            senders = send_all(fleet, options.requests, options.seed)
        print(f"{time.monotonic() - began:.0f} s, with these faults: {json.dumps(chaos.counts)}")
        ended = [program.log()[-500:] for program in fleet.programs if not program.is_running()]
        assert not ended, ended
        judge(fleet, senders, options.requests)


if __name__ == "__main__":
    main()
