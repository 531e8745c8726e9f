""".ci/cycles.py, on made-up trees."""

import subprocess
import sys

import pytest

from support import REPOSITORY
from support.trees import write_tree

PACKAGE = "client/python/sallyport"
ONE_WAY = {
    "base/text.h": "#include <stdio.h>\n",
    "base/text.c": '#include "base/text.h"\n',
    "base/log.h": '#include "base/text.h"\n',
    "app/run.h": '#include "base/log.h"\n',
    "app/run.c": '#include "app/run.h"\n#include "base/text.h"\n',
    f"{PACKAGE}/__init__.py": "from .client import Client\nVERSION = 1\n",
    f"{PACKAGE}/client.py": "import json\nfrom . import errors\n",
    f"{PACKAGE}/errors.py": "from typing import TYPE_CHECKING\n",
}


@pytest.fixture
def check(folder):
    """Checks a tree with no cycle after replacing or adding some files. Gives the status and the lines printed."""

    def run(changes, tree=ONE_WAY):
        write_tree(folder, tree | changes)
        command = [sys.executable, REPOSITORY / ".ci/cycles.py", folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, (done.stdout + done.stderr).splitlines()

    return run


def test_a_tree_that_depends_one_way_passes(check):
    assert check({}) == (0, [])


def test_tests_and_build_folders_are_left_out(check):
    cycles = {f"{top}/{a}.h": f'#include "{top}/{b}.h"\n' for top in ("tests", "build-x") for a, b in ("ab", "ba")}
    assert check(cycles) == (0, [])


@pytest.mark.parametrize("include", ['#include "app/run.h"', '# include "../app/run.h"'])
def test_folders_in_a_cycle_whose_modules_are_not(check, include):
    assert check({"base/other.c": f"\n{include}\n"}) == (
        1,
        [
            "A cycle between folders: app -> base -> app",
            '  app/run.c:2: #include "base/text.h"',
            '  app/run.h:1: #include "base/log.h"',
            f"  base/other.c:2: {include}",
        ],
    )


def test_a_subfolder_is_a_folder_of_its_own(check):
    status, lines = check({"app/part/a.h": '#include "app/run.h"\n', "app/main.c": '#include "part/a.h"\n'})
    assert (status, lines[0]) == (1, "A cycle between folders: app -> app/part -> app")


def test_a_source_file_and_its_header_are_one_module(check):
    assert check({"base/text.c": '#include "log.h"\n'}) == (
        1,
        [
            "A cycle between C modules: base/log -> base/text -> base/log",
            '  base/log.h:1: #include "base/text.h"',
            '  base/text.c:1: #include "log.h"',
        ],
    )


def test_every_cycle_is_printed_in_the_direction_of_its_includes(check):
    status, lines = check({f"base/{a}.h": f'#include "base/{b}.h"\n' for a, b in ("ab", "bc", "ca", "xy", "yx")})
    assert status == 1
    assert sorted(line.partition(": ")[2].replace("base/", "") for line in lines if line.startswith("A cycle")) == [
        "a -> b -> c -> a",
        "x -> y -> x",
    ]


@pytest.mark.parametrize(
    "source",
    [
        "from .client import Client",
        "from . import client",
        "from . import VERSION",
        "import sallyport",
        "import sallyport.client",
        "from sallyport.client import Client",
        "if TYPE_CHECKING:\n    from .client import Client",
        "def late():\n    from .client import Client",
    ],
)
def test_any_import_can_close_a_cycle(check, source):
    status, lines = check({f"{PACKAGE}/errors.py": source})
    assert status == 1
    assert lines[0].startswith("A cycle between Python modules: ")
    assert f"  {PACKAGE}/errors.py:{len(source.splitlines())}: {source.splitlines()[-1].strip()}" in lines
    assert f"  {PACKAGE}/client.py:2: from . import errors" in lines


def test_a_tree_with_nothing_to_check_does_not_pass(check):
    status, lines = check({}, tree={name: text for name, text in ONE_WAY.items() if not name.endswith(".py")})
    assert status == 2
    assert PACKAGE in lines[0]
