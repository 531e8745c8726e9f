"""What the Python tests share. The fixtures built on it are in tests/conftest.py."""

from .cgroups import CGROUP_VERSION
from .client import Client, Refusal, Result, Run, b64, unb64
from .daemon import Daemon
from .host import IS_ROOT, MIB, ORDINARY_UID, REPOSITORY, as_user, give_folder, make_folder, remove_folder
from .keys import Key
from .processes import descendants, is_alive, proc_status, stop_process
from .programs import Programs, compile_probe, programs, run_cli, start_cli
from .waiting import SLOWDOWN, patience, wait_until

__all__ = [
    "CGROUP_VERSION",
    "IS_ROOT",
    "MIB",
    "ORDINARY_UID",
    "REPOSITORY",
    "SLOWDOWN",
    "Client",
    "Daemon",
    "Key",
    "Programs",
    "Refusal",
    "Result",
    "Run",
    "as_user",
    "b64",
    "compile_probe",
    "descendants",
    "give_folder",
    "is_alive",
    "make_folder",
    "patience",
    "proc_status",
    "programs",
    "remove_folder",
    "run_cli",
    "start_cli",
    "stop_process",
    "unb64",
    "wait_until",
]
