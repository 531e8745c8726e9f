"""Adds up the reports that tests/run left in a folder. Exits with 1 unless something passed and nothing failed."""

import collections
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

CHECK_TOTALS = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")
PYTEST_SELECTED_NOTHING = 5


def read_meson(report):
    """Yields (verdict, name, reason), counting each of a Check program's cases."""
    for program in map(json.loads, report.read_text().splitlines()):
        name = program["name"]
        if program["result"] == "SKIP":
            yield "skipped", name, program["stdout"].strip() or "no reason given"
            continue
        totals = [tuple(map(int, found)) for found in CHECK_TOTALS.findall(program["stdout"])]
        cases = sum(checks for checks, _, _ in totals) if totals else 1
        failed = sum(failures + errors for _, failures, errors in totals)
        if program["result"] != "OK":
            failed = max(failed, 1)
        yield from [("failed", name, "")] * failed + [("passed", name, "")] * (cases - failed)


def read_junit(report):
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname').rpartition('.')[2]}::{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name, ""
        elif (skipped := case.find("skipped")) is not None:
            yield "skipped", name, skipped.get("message")
        else:
            yield "passed", name, ""


def read_stage(status_file):
    status = int(status_file.read_text())
    meson, junit = status_file.with_suffix(".json"), status_file.with_suffix(".xml")
    if junit.exists():
        verdicts = list(read_junit(junit))
        status = 0 if status == PYTEST_SELECTED_NOTHING else status
    elif meson.exists():
        verdicts = list(read_meson(meson))
    else:
        return [("failed", f"it left no report (exit status {status})", "")]
    if status != 0 and not any(verdict == "failed" for verdict, _, _ in verdicts):
        verdicts.append(("failed", f"it ended with exit status {status}", ""))
    return verdicts


def main(folder):
    counts = collections.Counter()
    lines = {"skipped": set(), "failed": set()}
    for status_file in Path(folder).glob("*.status"):
        for verdict, name, reason in read_stage(status_file):
            counts[verdict] += 1
            if verdict == "skipped":
                lines[verdict].add(f"skipped: {name}: {reason}")
            elif verdict == "failed":
                lines[verdict].add(f"FAILED in {status_file.stem}: {name}")
    print("== Summary", *sorted(lines["skipped"]), *sorted(lines["failed"]), sep="\n")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
