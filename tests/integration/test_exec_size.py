"""A task is refused for the size of its arguments and variables exactly when the kernel would refuse it."""

import errno
import json
import os
import re
import subprocess
import sys

import pytest

from support import MIB

LONGEST = 32 * os.sysconf("SC_PAGESIZE") - 1

EXEC = """
import json, os, resource, sys
stack, argv, env = json.load(sys.stdin)
resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
try:
    os.execve(os.path.join("/bin", argv[0]), argv, env)
except OSError as error:
    os._exit(error.errno)
"""


def too_large(client, command, **fields):
    refusal = client.refused(command, **fields)
    assert refusal.reason == "TOO_LARGE"
    return refusal.message


def test_one_argument(client):
    client.run(["true", "a", "x" * LONGEST]).check()
    assert too_large(client, ["true", "a", "x" * (LONGEST + 1)]).startswith("task.argv[2]: is too long")


def test_one_variable(client):
    client.run(["true"], env={"BIG": "x" * (LONGEST - 4)}).check()
    assert too_large(client, ["true"], env={"BIG": "x" * (LONGEST - 3)}).startswith("task.env.BIG: is too long")


@pytest.mark.parametrize(
    ("program", "stack", "fields"),
    [
        ("/bin/true", 8 * MIB, {}),
        ("/bin/true", MIB + 5, {"env": {"HOME": "/", "HOMELY": "yes"}}),
        ("/bin/true", MIB // 4, {"network": {"mode": "proxy", "hosts": ["example.test:80"]}}),
        ("true", MIB, {"env": {"PATH": "/usr/local/bin:/bin"}}),
        ("/bin/true", 70_000, {}),
    ],
)
def test_the_total_is_the_kernels_to_the_byte(make_daemon, program, stack, fields):
    client = make_daemon(grant={"hosts": ["example.test:80"]}).connect()
    fields = fields | {"limits": {"stack_bytes": stack}}
    filler = ["x" * 1000] * (min(stack - 4096, max(stack // 4, 128 << 10)) // 1009 - 2)

    def argv(last):
        return [program, *filler, "x" * last]

    message = too_large(client, argv(12_000), **fields)
    needed, room = map(
        int, re.match(r"task.argv and task.env: need (\d+) .* allows (\d+) when stack_bytes", message).groups()
    )
    fits = 12_000 - (needed - room)
    too_large(client, argv(fits + 1), **fields)
    assert client.run(argv(fits), **fields)["outcome"] != "exec_failed"

    env = dict(line.split("=", 1) for line in client.run(["/usr/bin/env"], **fields).check().splitlines())
    outside = subprocess.run(
        [sys.executable, "-c", EXEC], input=json.dumps([stack, argv(fits + 1), env]), text=True, check=False
    )
    assert outside.returncode == errno.E2BIG
