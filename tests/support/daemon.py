"""A private sallyportd for one test, which must end cleanly and leave nothing behind."""

import contextlib
import json
import os
import re
import signal
import socket
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from .cgroups import CGROUP_VERSION, Delegation, delegate
from .client import Client
from .host import as_user, give_folder, make_folder, remove_folder
from .keys import Key
from .processes import descendants, is_alive, open_descriptors, proc_status
from .programs import clean_environment, programs, run_cli, start_cli
from .waiting import SLOWDOWN, patience, wait_until

CORE_NAME = "sallyportd-core"
SANITIZER_REPORT = re.compile(r"(Address|Leak|UndefinedBehavior)Sanitizer|: runtime error: ")


class Sandbox(NamedTuple):
    """Host pids."""

    launcher: int
    supervisor: int
    workload: int


class Daemon:
    """Makes the folders and enrols one key, `default`; `start()` then runs the daemon.

    grant, settings: the contents of keys/default.json and sallyportd.json.
    uid: run as this user (needs root).
    no_cgroup: pass --no-cgroup; always so where no cgroup can be delegated, and clients then accept it by default.
    delegated: False leaves the daemon in the tests' own cgroup.
    prefix: a command that runs the daemon, such as `unshare -m`. It runs before the change to `uid`.
    build: another folder of programs.
    arguments, env: more of each for the daemon.
    """

    def __init__(
        self,
        *,
        grant=None,
        settings=None,
        uid=None,
        no_cgroup=False,
        delegated=True,
        prefix=(),
        build=None,
        arguments=(),
        env=None,
    ):
        self.uid = uid
        self.no_cgroup = no_cgroup or (delegated and CGROUP_VERSION is None)
        self.prefix = list(prefix)
        self.arguments = list(arguments)
        self.env = env
        self.programs = programs(build, for_anyone=uid is not None)
        self.process = None
        self.pid = None  # of the process that was started: the monitor
        self.core = None  # stays None for a release that is one process
        self._clients = []

        self.folder = make_folder()
        self.socket = self.folder / "run/socket"
        self.config_dir = self.folder / "config"
        self.state_dir = self.folder / "state"
        self.log_path = self.folder / "log"
        self.socket.parent.mkdir()
        self.state_dir.mkdir(0o700)
        (self.config_dir / "keys").mkdir(parents=True)
        (self.folder / "private").mkdir()
        self.log_path.touch()
        self.key = self.add_key("default", grant)
        self.key_file = self.private_key_file("default")
        self.configure(settings or {})
        self.cgroup = delegate(uid) if delegated else Delegation()

    # Configuration

    def configure(self, settings):
        """Replaces sallyportd.json."""
        if SLOWDOWN > 1:
            settings = {"ready_timeout_ms": int(patience(10) * 1000)} | settings
        (self.config_dir / "sallyportd.json").write_text(json.dumps(settings))

    def add_key(self, name, grant=None):
        key = Key()
        (self.config_dir / f"keys/{name}.pub").write_bytes(key.public_pem)
        self.private_key_file(name).touch(0o600)
        self.private_key_file(name).write_bytes(key.private_pem)
        if grant is not None:
            self.set_grant(grant, name)
        return key

    def set_grant(self, grant, name="default"):
        (self.config_dir / f"keys/{name}.json").write_text(json.dumps(grant, default=str))

    def set_secret(self, name, value, mode=0o600):
        """Writes secrets/NAME, and returns its path."""
        path = self.config_dir / "secrets" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(value.encode() if isinstance(value, str) else value)
        path.chmod(mode)
        if self.uid is not None:
            os.chown(path, self.uid, self.uid)
        return path

    def private_key_file(self, name):
        return self.folder / f"private/{name}.key"

    def command(self):
        folders = ["--socket", self.socket, "--config-dir", self.config_dir, "--state-dir", self.state_dir]
        flags = ["--no-cgroup"] if self.no_cgroup else []
        return [*as_user(self.uid), self.programs.daemon, *folders, *flags, *self.arguments]

    def run_once(self, *arguments):
        """Runs a sallyportd on these folders that is expected to exit at once, as with --check-config."""
        give_folder(self.folder, self.uid)
        done = subprocess.run(
            [*self.command(), *arguments],
            env=clean_environment(self.env),
            capture_output=True,
            text=True,
            timeout=patience(),
            check=False,
        )
        assert not SANITIZER_REPORT.search(done.stderr), done.stderr
        return done

    # Life cycle

    def start(self, stdin=subprocess.DEVNULL):
        assert self.process is None, "the daemon is already running"
        give_folder(self.folder, self.uid)
        starts = self.log().count("listening on")
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.cgroup.prefix(), *self.prefix, *self.command()],
                env=clean_environment(self.env),
                stdin=stdin,
                stdout=log,
                stderr=log,
                cwd="/",
            )
        self.pid = self.process.pid
        wait_until(
            lambda: self.log().count("listening on") > starts or self.process.poll() is not None, "the daemon to listen"
        )
        if self.process.poll() is not None:
            self.process = None
            raise AssertionError(f"the daemon did not start:\n{self.log()}")
        with Client(self.socket) as client:  # the prefix may have forked
            listener = struct.unpack("3i", client.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        if listener != os.getpid():  # as it is when the test passes the socket in
            self.pid = listener
        self.core = next((pid for pid in descendants(self.pid) if proc_status(pid).get("Name") == CORE_NAME), None)
        self.cgroup.attach(self.pid)
        return self

    def signal(self, number):
        os.kill(self.pid, number)

    def reload(self):
        """Sends SIGHUP, and returns the line in which the daemon says how it went."""

        def reports():
            return re.findall(r"^sallyportd: (reload(?:ed| failed).*)\n", self.log(), re.MULTILINE)

        before = len(reports())
        self.signal(signal.SIGHUP)
        return wait_until(lambda: reports()[before:], "the reload")[0]

    def stop(self):
        """Hangs up every client, sends SIGTERM and checks the exit."""
        self._hang_up()
        family = self.processes()
        if self.process.poll() is None:
            self.signal(signal.SIGTERM)
        self.wait_exit(family)

    def wait_exit(self, family=()):
        """For a daemon that was told to stop: it exits with 0, leaving no process, cgroup or sanitizer report."""
        status = self._reap()
        assert not SANITIZER_REPORT.search(self.log()), self.log()
        assert status == 0, f"the daemon exited with {status}:\n{self.log()}"
        self._wait_dead(family)
        wait_until(lambda: not self.cgroup.children(), f"the removal of {self.cgroup.children()}", timeout=3)

    def wait_failure(self):
        """For a daemon that must end by itself: returns its status, once no process or cgroup is left."""
        status = self._reap()
        self._wait_dead(())
        wait_until(lambda: not self.cgroup.children(), f"the removal of {self.cgroup.children()}", timeout=3)
        return status

    def kill(self):
        """SIGKILL. Every sandbox must die with it; cgroups may stay until the next start."""
        family = self.processes()
        self.signal(signal.SIGKILL)
        self._reap()
        self._wait_dead(family)

    def restart(self):
        if self.process is not None:
            self.stop()
        return self.start()

    def close(self):
        """Stops the daemon if it runs, then cleans up whether or not its checks passed."""
        try:
            if self.process is not None:
                self.stop()
        finally:
            self._hang_up()
            if self.process is not None:
                self._kill_all([*self.processes(), self.pid, self.process.pid])
                self.process.wait()
            self.cgroup.thaw()
            wait_until(lambda: not self._kill_all(self.cgroup.processes()), "the daemon's leftovers to die")
            self.cgroup.remove()
            remove_folder(self.folder)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def _reap(self):
        wait_until(lambda: self.process.poll() is not None, "the daemon to exit", timeout=30)
        status, self.process = self.process.returncode, None
        return status

    def _wait_dead(self, family):
        def survivors():
            return [pid for pid in {*family, self.core, *self.cgroup.processes()} if is_alive(pid)]

        wait_until(lambda: not survivors(), f"the death of the daemon's processes {survivors()}", timeout=5)

    def _hang_up(self):
        while self._clients:
            self._clients.pop().close()

    @staticmethod
    def _kill_all(pids):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return pids

    # Talking to it

    def connect(self, key=None):
        """A new connection, closed when the daemon is stopped."""
        client = Client(self.socket, key or self.key, {"cgroup": "optional"} if self.no_cgroup else None)
        self._clients.append(client)
        return client

    def status(self):
        with Client(self.socket) as client:
            return client.call("status")

    def metrics(self):
        """Each sample's value by its name and labels, without the prefix `sallyport_`."""
        with Client(self.socket) as client:
            samples = re.findall(r"^sallyport_(\S+) (\S+)$", client.call("metrics")["text"], re.MULTILINE)
        return {name: float(value) for name, value in samples}

    def cli(self, *arguments, **options):
        """`run_cli` with this daemon's socket and default key."""
        return run_cli(*self._cli_arguments(arguments), **self._cli_options(options))

    def start_cli(self, *arguments, **options):
        return start_cli(*self._cli_arguments(arguments), **self._cli_options(options))

    def _cli_arguments(self, arguments):
        return ("run", "--no-cgroup", *arguments[1:]) if self.no_cgroup and arguments[:1] == ("run",) else arguments

    def _cli_options(self, options):
        env = {"SALLYPORT_SOCKET": self.socket, "SALLYPORT_KEY": self.key_file} | (options.get("env") or {})
        return options | {"env": env}

    # Looking at it from outside

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_log(self, text):
        wait_until(lambda: text in self.log(), f"{text!r} in the log")

    def processes(self):
        """The pids of the daemon's sandboxes and proxies, those built ahead among them."""
        return [pid for pid in descendants(self.pid) if pid != self.core]

    def own_processes(self):
        """The monitor and the core."""
        return [pid for pid in (self.pid, self.core) if pid]

    def warm_up(self):
        """After two runs the monitor holds what it keeps for good: the system tree, and its watch on /etc."""
        with self.connect() as client:
            for _ in range(2):
                client.run(["true"]).check()
        wait_until(lambda: not self.processes() and not self.run_cgroups(), "the sandboxes to go")

    def descriptors(self):
        """What each descriptor of the monitor and of the core points to."""
        return [target for pid in self.own_processes() for target in open_descriptors(pid).values()]

    def sandbox_of(self, program):
        """Waits for the one sandbox whose first process is now running `program`."""

        def find():
            for pid in self.processes():
                status = proc_status(pid)
                if status.get("Name") == program and status["NSpid"].split()[-1] == "2":
                    supervisor = int(status["PPid"])
                    return Sandbox(int(proc_status(supervisor)["PPid"]), supervisor, pid)
            return None

        return wait_until(find, f"a sandbox running {program}")

    def memory_bytes(self, figure="RssAnon"):
        """A figure of /proc/PID/status, for monitor and core together. None under ASan, which keeps freed memory."""
        if "libasan" in Path(f"/proc/{self.pid}/maps").read_text():
            return None
        return sum(int(proc_status(pid)[figure].split()[0]) for pid in self.own_processes()) * 1024

    def run_cgroups(self):
        return [path for path in self.cgroup.children() if path.name.startswith("run-")]

    def is_frozen(self):
        """Whether the kernel shows the one session as frozen."""
        name, frozen = ("freezer.state", "FROZEN") if CGROUP_VERSION == "v1" else ("cgroup.events", "frozen 1")
        (state,) = [path / name for path in self.run_cgroups() if (path / name).exists()]
        return frozen in state.read_text()
