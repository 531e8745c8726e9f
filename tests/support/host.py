"""Who we are on this machine, and scratch folders."""

import atexit
import functools
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
IS_ROOT = os.geteuid() == 0
MIB = 1 << 20
SANDBOX_PATH = "/usr/local/bin:/usr/bin:/bin"


def _is_unused(uid):
    try:
        pwd.getpwuid(uid)
    except KeyError:
        return True
    return False


# Stands in for an ordinary user (and their group) when the tests run as root.
ORDINARY_UID = next(filter(_is_unused, itertools.count(54000)))


def as_user(uid, groups=()):
    """A command prefix that becomes `uid`; empty for None."""
    if uid is None:
        return []
    membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", membership]


def is_installed(program):
    return bool(shutil.which(program, path=SANDBOX_PATH) or shutil.which(program))


def make_folder(owner=None):
    """A folder that every user can enter, with a path short enough to hold a socket."""
    folder = Path(tempfile.mkdtemp(prefix="sp-", dir="/tmp")).resolve()
    folder.chmod(0o755)
    if owner is not None:
        os.chown(folder, owner, owner)
    return folder


def give_folder(folder, owner):
    """Makes `owner` own a whole tree; does nothing for None."""
    if owner is not None:
        subprocess.run(["chown", "-hR", f"{owner}:{owner}", folder], check=True)


def remove_folder(folder):
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # a test left something unreadable or very deep
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
        subprocess.run(["rm", "-rf", "--one-file-system", folder], check=True)


@functools.cache
def session_folder():
    """A folder that lasts as long as this process."""
    folder = make_folder()
    atexit.register(remove_folder, folder)
    return folder
