"""docs/architecture.md says how many lines run as root, to within a twentieth."""

import re

import pytest

from support import REPOSITORY

PAGE = (REPOSITORY / "docs/architecture.md").read_text()
ROWS = re.findall(r"^\| (`.*`) \| ([\d,]+) \|", PAGE.split("## How much runs as root")[1].split("\n## ")[0], re.M)


def test_each_count_is_that_of_the_source():
    assert len(ROWS) == 4
    for names, stated in ROWS:
        paths = [REPOSITORY / name for name in re.findall(r"`(.*?)`", names)]
        files = [file for path in paths for file in (path.rglob("*.c") if path.is_dir() else [path])]
        counted = sum(file.read_text().count("\n") for file in files)
        assert int(stated.replace(",", "")) == pytest.approx(counted, rel=0.05), names
