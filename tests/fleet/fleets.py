"""NATS servers, hosts and gateways for one test, all on loopback."""

import base64
import contextlib
import hashlib
import os
import shutil
import signal
import socket
import subprocess

from support import Client, Daemon, Key, as_user, make_folder, patience, programs, remove_folder, run_cli, wait_until
from support.audit import records
from support.daemon import SANITIZER_REPORT
from support.programs import clean_environment, start_cli

NAME = "main"
NATS_SERVER = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")


def free_port():
    """Below the range from which the kernel gives ports to connections, so that a restart finds it still free."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2), "big") % 20000
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Program:
    """A process with a log. `ready` is what it says once it works."""

    def __init__(self, command, log_path, ready, env=None):
        self.command = [str(word) for word in command]
        self.log_path, self.ready, self.env = log_path, ready, env
        self.process = None
        log_path.touch()

    def launch(self):
        self._starts = self.log().count(self.ready)
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=clean_environment(self.env), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/"
            )
        return self

    def wait_ready(self):
        wait_until(lambda: self.log().count(self.ready) > self._starts or not self.is_running(), self.ready, 40)
        assert self.is_running(), self.log()
        return self

    def start(self):
        return self.launch().wait_ready()

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def wait_exit(self):
        return self.process.wait(patience(15))

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.wait_exit() == 0, self.log()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_log(self, text):
        wait_until(lambda: text in self.log(), f"{text!r} in {self.log_path.name}")


class Server(Program):
    """`config` is more of its configuration."""

    def __init__(self, folder, name, config="", jetstream=True, uid=None, env=None):
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.store = folder / f"{name}.store"
        self.store.mkdir()
        if uid is not None:
            os.chown(self.store, uid, uid)
        path = folder / f"{name}.conf"
        path.write_text(config + "\n")
        flags = ["-c", path, "-a", "127.0.0.1", "-p", self.port, "-n", name]
        command = [*as_user(uid), NATS_SERVER, *flags, *(["-js", "-sd", self.store] if jetstream else [])]
        super().__init__(command, folder / f"{name}.log", "Server is ready", env)


class Gateway(Program):
    def __init__(self, fleet, name, flags):
        self.fleet = fleet
        self.socket = fleet.folder / f"{name}.sock"
        command = [fleet.cli_path, "fleet", "gateway", NAME, "--listen", self.socket, *flags]
        super().__init__(command, fleet.folder / f"{name}.log", "is listening on")

    def connect(self, key=None):
        scope = {"cgroup": "optional"} if any(host.daemon.no_cgroup for host in self.fleet.hosts) else None
        return self.fleet.cleanup.enter_context(Client(self.socket, key or self.fleet.key, scope))

    def status(self):
        with Client(self.socket) as client:
            return client.call("status")

    def states(self):
        return {host["audience"]: host["state"] for host in self.status()["hosts"]}

    def wait_state(self, host, state):
        """None is for a host that is not listed."""
        wait_until(lambda: self.states().get(host.name) == state, f"{host.name} to be {state}")

    def wait_queued(self, count):
        wait_until(lambda: self.status()["queued"] == count, f"{count} queued runs")

    def wait_sessions(self, count):
        """A session is placed by the hosts' last reports, which may be from before the one that was just opened."""
        wait_until(lambda: self.status()["sessions"]["open"] == count, f"{count} open sessions to be reported")

    def variables(self):
        return {"SALLYPORT_SOCKET": self.socket, "SALLYPORT_KEY": self.fleet.key_file}

    def cli(self, *arguments, **options):
        return run_cli(*arguments, env=self.variables(), **options)

    def start_cli(self, *arguments, **options):
        return start_cli(*arguments, env=self.variables(), **options)


class Host:
    """A daemon that has the fleet's keys, and its agent."""

    def __init__(self, fleet, name, flags, settings, grant, uid):
        self.name = name
        defaults = {"fleet": NAME, "audience": name, "warm_sandboxes": 0} | ({"fleet_user": uid} if uid else {})
        self.daemon = Daemon(settings=defaults | settings)
        fleet.cleanup.callback(self.daemon.close)
        for key_name, key in (("fleet", fleet.key), ("other", fleet.other_key)):
            (self.daemon.config_dir / f"keys/{key_name}.pub").write_bytes(key.public_pem)
        self.daemon.set_grant(grant, "fleet")
        self.daemon.start()
        self.receipt_key = self.daemon.state_dir / "receipt.pub"
        shutil.copy(self.receipt_key, fleet.host_keys / f"{name}.pub")
        self.key_id = public_key_id(self.receipt_key.read_text())
        prefix = as_user(uid, [os.getegid()])
        command = [*prefix, fleet.cli_path, "fleet", "host", "--socket", self.daemon.socket, *flags]
        self.agent = Program(command, fleet.folder / f"{name}.log", "has joined the fleet")
        fleet.adopt(self.agent)

    def released(self):
        return [record["run"] for record in records(self.daemon.state_dir, "released")]

    def kill(self):
        """As when the machine loses its power: the agent has no time to say anything."""
        self.agent.kill()
        self.daemon.kill()


def public_key_id(pem):
    return hashlib.sha256(base64.b64decode("".join(pem.splitlines()[1:-1]))[-32:]).hexdigest()


class Fleet:
    """Starts empty. `flags` are how hosts and gateways reach NATS, unless they are given their own."""

    def __init__(self, for_anyone=False):
        self.cleanup = contextlib.ExitStack()
        self.folder = make_folder()
        self.cleanup.callback(remove_folder, self.folder)
        self.host_keys = self.folder / "host-keys"
        self.host_keys.mkdir()
        self.key, self.other_key = Key(), Key()
        self.key_file = self.folder / "client.key"
        self.key_file.touch(0o600)
        self.key_file.write_bytes(self.key.private_pem)
        self.servers, self.hosts, self.gateways, self.flags, self.programs = [], [], [], [], []
        self.cli_path = programs().cli
        if for_anyone:
            shutil.copy(programs().launcher.with_name("sallyport-fleet"), self.folder)
            self.cli_path = shutil.copy(self.cli_path, self.folder)

    def adopt(self, program):
        self.programs.append(program)
        self.cleanup.callback(program.kill)
        return program

    def add_server(self, **options):
        server = self.adopt(Server(self.folder, f"server{len(self.servers)}", **options))
        self.servers.append(server)
        self.flags = ["--nats", ",".join(each.url for each in self.servers)]
        return server.start()

    def add_cluster(self, uids=(None, None, None)):
        ports = [free_port() for _ in uids]
        routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
        for port, uid in zip(ports, uids, strict=True):
            config = f'cluster {{ name: test, listen: "127.0.0.1:{port}", routes: [{routes}], no_advertise: true }}'
            self.add_server(config=config, uid=uid)

    def add_host(self, flags=None, grant=None, uid=None, start=True, **settings):
        host = Host(self, f"host{len(self.hosts)}", flags or self.flags, settings, grant or {}, uid)
        self.hosts.append(host)
        if start:
            host.agent.start()
            for gateway in self.gateways:
                gateway.wait_state(host, "ready")
        return host

    def add_gateway(self, flags=None):
        gateway = self.adopt(Gateway(self, f"gateway{len(self.gateways)}", flags or self.flags))
        self.gateways.append(gateway.start())
        for host in self.hosts:
            if host.agent.is_running():
                gateway.wait_state(host, "ready")
        return gateway

    def start(self, hosts=2, **options):
        """A server if there is none, that many hosts, and a gateway, which it returns."""
        if not self.servers:
            self.add_server()
        for _ in range(hosts):
            self.add_host(**options)
        return self.add_gateway()

    def signer(self, answer):
        """The host that signed an answer's receipt."""
        (host,) = (host for host in self.hosts if host.key_id == answer["receipt"]["signatures"][0]["keyid"])
        return host

    def runner(self, run_id):
        """The one host whose audit log has released the run."""
        (host,) = (host for host in self.hosts for released in host.released() if released == run_id)
        return host

    def other(self, host):
        (found,) = (each for each in self.hosts if each is not host)
        return found

    def releases(self, run_id):
        return sum(host.released().count(run_id) for host in self.hosts)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.cleanup:
            for program in self.programs:
                assert not SANITIZER_REPORT.search(program.log()), program.log()
                crashed = program.process and program.process.poll() in (-signal.SIGSEGV, -signal.SIGABRT)
                assert not crashed, program.log()
