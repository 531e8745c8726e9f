"""The rows of the sabotage matrix: for each control, a probe that it stops."""

import dataclasses
import errno
import time
from collections.abc import Callable

from support import MIB, is_alive, patience, wait_until
from support.enclosure import PORT, QUEUE_KEY, WORKSPACE
from support.sabotage import IMAGE, not_applied

WALL_MS = int(patience(0.15) * 1000)


def await_answer(rig, run):
    return rig.answer(run)


def await_late_answer(rig, run):
    """A run that overstays is a timeout even if nothing stopped it, so the probe's own word comes first."""
    result = run.result()
    assert result["built_ahead"] == rig.built_ahead
    return result.stdout.decode().strip() or result["outcome"]


def await_supervisor(rig, run):
    """A subverted supervisor gives the errno of its attempt as the exit code."""
    result = run.result()
    assert (result["outcome"], result["built_ahead"]) == ("exited", rig.built_ahead)
    return errno.errorcode[result["exit_code"]] if result["exit_code"] else "reached"


def outlive_daemon(rig, _):
    """Kills the daemon, and a moment later tells the probe to go on."""
    wait_until((rig.enclosure.workspace / "started").exists, "the probe to start")
    probe = rig.process_named("probe")
    rig.kill_daemon()
    deadline = time.monotonic() + patience(0.5)
    wait_until(lambda: not is_alive(probe) or time.monotonic() > deadline)
    (rig.enclosure.canaries / "workspace/go").touch()
    wait_until(lambda: not is_alive(probe), "the probe to end")
    (rig.enclosure.canaries / "workspace/go").unlink()
    return "reached" if (rig.enclosure.workspace / "created").exists() else "killed"


@dataclasses.dataclass(frozen=True)
class Row:
    control: str
    probe: tuple  # the arguments of tests/sabotage/probe.c
    denial: str  # what the probe says, or how it ends, when it is stopped
    canary: str | None = None  # what Enclosure.touched() gains when it is not; None if the probe only reads
    variant: str = ""  # tells apart several rows of one control
    process: str = "workload"  # the one that measures it; in any other, only that process's step is switched off
    scope: dict = dataclasses.field(default_factory=dict)  # for Rig.start
    grant: dict = dataclasses.field(default_factory=dict)
    setting: tuple = ()  # faults that give the control something to stop
    overlaps: tuple = ()  # other controls that would stop this probe too
    dependents: tuple = ()  # other controls that cannot be applied without this one
    fault: str | None = None  # how to disable it, where doing nothing at all takes the canary away too
    daemon_finds: str | None = None  # the words of the daemon's own check, if it has one for this control
    finish: Callable = await_answer

    @property
    def name(self):
        return f"{self.control}-{self.variant}".rstrip("-")

    @property
    def step(self):
        """For support.sabotage.not_applied."""
        return self.control if self.process == "workload" else f"{self.process}.{self.control}"

    @property
    def is_stored(self):
        """Whether its scope has an image, a user or a disk."""
        return bool({"image", "user", "disk_bytes"} & set(self.scope))

    @property
    def disabled(self):
        return [self.fault or f"apply:{self.step}", *not_applied(*self.dependents)]


def subverted(process, control, orders, denial, canary=None, variant=None, **more):
    """A row whose probe is the launcher or the supervisor, doing what the workload tells it to."""
    finish = await_supervisor if process == "supervisor" else await_answer
    probe, setting = (f"via-{process}", orders), (f"subvert:{process}",)
    return Row(control, probe, denial, canary, variant or process, process, setting=setting, finish=finish, **more)


PROXY = {"scope": {"network": {"mode": "proxy", "hosts": ["a.test:443"]}}, "grant": {"hosts": ["a.test:443"]}}
PORTS = {"scope": {"network": {"mode": "ports", "connect": [PORT + 1]}}, "grant": {"ports": {"connect": [PORT + 1]}}}
NO_WORKSPACE = {"workspace": None}
AS_ROOT = {"user": "root"}
ROOT_IN_IMAGE = AS_ROOT | {"image": IMAGE}
NOTES = "kept/notes"
KEEP = {"protect": [NOTES]}
SEALED = {"workspace": {"mode": "ro"}}
DISK = {"disk_bytes": 16 * MIB}


def mounted(path, target, mode="ro"):
    return {"workspace": None, "mounts": [{"path": path, "target": target, "mode": mode}]}


ROWS = [
    Row("environment", ("variable", "CANARY"), "ENOENT", setting=("plant:variable",)),
    Row("namespaces", ("send-message", QUEUE_KEY), "ENOENT", "queue", daemon_finds="NSpid"),
    Row("identity", ("read", "/usr/local/root-only"), "EACCES", daemon_finds="other ids on the host"),
    Row("network", ("connect", PORT), "ECONNREFUSED", "server", daemon_finds="shares the daemon's ns/net"),
    Row(
        "network",
        ("connect", PORT),
        "ECONNREFUSED",
        "server",
        "proxy",
        fault="break:own_network",
        daemon_finds="shares the daemon's ns/net",
        **PROXY,
    ),
    Row(
        "root",
        ("create", "/canaries/open/created"),
        "ENOENT",
        "open/created",
        scope=NO_WORKSPACE,
        overlaps=("landlock",),
        daemon_finds="shares the daemon's ns/mnt",
    ),
    Row(
        "workspace",
        ("create", "created"),
        "EROFS",
        "workspace/created",
        scope={"workspace": "ro"},
        overlaps=("landlock",),
        fault="break:read_only",
    ),
    Row(
        "workspace",
        ("append", "/file"),
        "EROFS",
        "leaked",
        "file",
        scope=mounted("/canaries/leaked", "/file"),
        grant={"read": ["/canaries/leaked"]},
        overlaps=("landlock",),
        fault="break:read_only",
    ),
    Row(
        "workspace",
        ("append", "/tmp/pipes/fifo"),
        "EACCES",
        "pipes/fifo",
        "fifo",
        scope=mounted("/canaries/pipes", "/tmp/pipes"),
        grant={"read": ["/canaries/pipes"]},
        fault="break:shield",
    ),
    Row("workspace", ("read", NOTES), "EACCES", variant="hide", scope={"hide": [NOTES]}, fault="break:hide"),
    Row("workspace", ("append", NOTES), "EROFS", f"workspace/{NOTES}", "protect", scope=KEEP, fault="break:protect"),
    Row("workspace", ("rename", "kept"), "EBUSY", "workspace/moved/notes", "anchor", scope=KEEP, fault="break:anchor"),
    Row(
        "cgroup",
        ("fill-memory", 32),
        "memory_limit",
        "workspace/created",
        scope={"limits": {"memory_bytes": 16 * MIB}},
        daemon_finds="not in the run's cgroup",
    ),
    Row("rlimits", ("open-many", 32), "EMFILE", "workspace/created", scope={"limits": {"open_files": 16}}),
    Row(
        "deadline",
        ("oversleep", WALL_MS + 600),  # and so ends before the daemon's backstop
        "wall_timeout",
        "workspace/created",
        process="supervisor",
        scope={"limits": {"wall_ms": WALL_MS}},
        finish=await_late_answer,
    ),
    Row(
        "capabilities",
        ("read", "sealed"),
        "EACCES",
        setting=("plant:cap_dac_override",),
        daemon_finds="holds capabilities",
    ),
    Row(
        "no_new_privs",
        ("read-as-owner", "/canaries/owner-only"),
        "ENOENT|EACCES",  # a whole sandbox has no setuid file in sight, and no second uid
        scope=NO_WORKSPACE,
        overlaps=("namespaces", "root"),
        dependents=("landlock", "seccomp"),
        daemon_finds="not set on the workload",
    ),
    Row(
        "parent_death",
        ("await", "go"),
        "killed",
        "workspace/created",
        setting=("stall:after_ready",),  # a supervisor that is awake sees the daemon hang up, and ends the run itself
        finish=outlive_daemon,
    ),
    Row("landlock", ("read", "/.sallyport/canary"), "EACCES"),
    Row("landlock", ("connect", PORT), "EACCES", "server", "ports", **PORTS),
    Row(
        "descriptors",
        ("write-descriptor", 40),
        "EBADF",
        "leaked",
        setting=("plant:descriptor",),
        daemon_finds="holds descriptor",
    ),
    Row("seccomp", ("make-setuid", "sealed"), "EPERM", "workspace/sealed", daemon_finds="no filter of its own"),
    Row(
        "seccomp",
        ("make-setuid", "/data/sealed"),
        "EPERM",
        "workspace/sealed",
        "mount",
        scope=mounted(WORKSPACE, "/data", "rw"),
    ),
    Row(
        "seccomp",
        ("send-datagram", PORT),
        "EAFNOSUPPORT",
        "server",
        "ports",
        daemon_finds="no filter of its own",
        **PORTS,
    ),
    subverted(
        "launcher",
        "identity",
        "read /usr/local/root-only",
        "EACCES",
        overlaps=("landlock",),
        daemon_finds="the launcher has other ids",
    ),
    subverted("launcher", "landlock", "create /canaries/open/created", "EACCES", "open/created"),
    subverted(
        "launcher", "seccomp", f"send-message {QUEUE_KEY}", "ENOSYS", "queue", daemon_finds="the launcher has no filter"
    ),
    subverted("supervisor", "landlock", "create /work/created", "EACCES", "workspace/created"),
    subverted(
        "supervisor",
        "seccomp",
        "make-setuid /work/sealed",
        "ENOSYS",
        "workspace/sealed",
        daemon_finds="the supervisor has no filter",
    ),
    Row(
        "identity",
        ("read", "/usr/local/root-only"),
        "EACCES",
        variant="as-root",
        scope=AS_ROOT,
        daemon_finds="other ids on the host",
    ),
    # Nothing is planted: uid 0 keeps its capabilities through an exec.
    Row(
        "capabilities",
        ("read", "sealed"),
        "EACCES",
        variant="as-root",
        scope=AS_ROOT,
        daemon_finds="holds capabilities",
    ),
    Row(
        "root",
        ("create", "/proc/sys/kernel/msgmax"),
        "EROFS",
        variant="settings",
        scope=AS_ROOT | NO_WORKSPACE,
        fault="writable:proc/sys",
    ),
    Row(
        "root",
        ("read", "/deleted"),
        "ENOENT",
        variant="layers",
        scope=ROOT_IN_IMAGE | NO_WORKSPACE,
        fault="break:top_layer",
    ),
    Row(
        "root",
        ("create", "/created"),
        "EROFS",
        variant="image",
        scope={"image": IMAGE} | NO_WORKSPACE,
        overlaps=("landlock",),
        fault="writable:.",
    ),
    Row("root", ("fill-disk", 24), "ENOSPC", variant="disk", scope=DISK | NO_WORKSPACE, fault="break:large_disk"),
    Row(
        "root",
        ("fill-disk", 300),
        "ENOSPC",
        variant="scratch",
        scope=ROOT_IN_IMAGE | NO_WORKSPACE | {"limits": {"file_bytes": 512 * MIB}},
        fault="break:unplanned_disk",
    ),
    Row(
        "landlock",
        ("connect", PORT),
        "EACCES",
        "server",
        "image",
        scope=ROOT_IN_IMAGE | PORTS["scope"],
        grant=PORTS["grant"],
    ),
    subverted(
        "supervisor",
        "landlock",
        "create /work/created",
        "EACCES",
        "workspace/created",
        "supervisor-image",
        scope=ROOT_IN_IMAGE,
    ),
    Row("rlimits", ("take-processors", "all"), "EXDEV", variant="cpus", scope={"cpus": 1}, fault="break:pin"),
    Row("rlimits", ("take-processors", "all"), "EXDEV", variant="affinity", scope={"cpus": 1}, fault="break:affinity"),
    Row("workspace", ("create", "created"), "EROFS", variant="sealed", scope=SEALED, fault="break:read_only"),
    Row(
        "network",
        ("see-traffic", "lo"),
        "ENODATA",
        variant="reused",
        setting=("plant:used_network",),
        fault="break:untouched",
    ),
]


@dataclasses.dataclass(frozen=True)
class Step:
    """What each command of a session does for itself. It inherits the rest."""

    name: str
    control: str
    fault: str
    own_finds: str | None
    daemon_finds: str | None = None


COMMAND_STEPS = [
    Step("cgroup", "cgroup", "apply:cgroup", "not what was asked for", "not in the run's cgroup"),
    Step("cgroup-join", "cgroup", "apply:workload.cgroup", "not the one member", "not in the run's cgroup"),
    Step("rlimits", "rlimits", "apply:rlimits", "not what was asked for"),
    Step("deadline", "deadline", "apply:deadline", "reading the timer"),
    Step("parent_death", "parent_death", "apply:workload.parent_death", "the workload would outlive"),
    Step("parent_death-supervisor", "parent_death", "apply:supervisor.parent_death", "the supervisor would outlive"),
    Step("descriptors", "descriptors", "apply:descriptors", "wrongly set for the exec", "holds descriptor"),
    Step("descriptors-task", "descriptors", "lie:other_task_pipe", None, "holds descriptor 4"),
    Step("identity", "identity", "break:dumpable", "open to inspection"),
]
