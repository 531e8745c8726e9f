"""Reads a problem: a Kattis problem package, or a plain folder of NAME.in and NAME.out."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path

MIB = 1 << 20


@dataclasses.dataclass
class Case:
    name: str
    input: Path
    answer: Path
    flags: list[str]  # for the validator


@dataclasses.dataclass
class Problem:
    cases: list[Case]
    seconds: float | None  # of CPU time; None if it follows from the accepted submissions
    memory: int
    output: int
    time_multiplier: float = 5
    validator: Path | None = None  # None for the default one
    validator_seconds: float = 60
    is_interactive: bool = False
    passes: int = 1


def entries(folder):
    return sorted(folder.glob("[!.]*"))


def read_yaml(path):
    if not path.exists():
        return {}
    import yaml  # here, so that a plain folder needs no PyYAML

    try:
        return yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: {error}") from None


def words(value):
    """The format has both strings of words and lists."""
    return [str(word) for word in value] if isinstance(value, list) else str(value or "").split()


def find_cases(data, folder, problem_flags, group_flags):
    """A group's flags replace those of the group above it, and add to the problem's."""
    group = read_yaml(folder / "testdata.yaml") | read_yaml(folder / "test_group.yaml")
    group_flags = words(group.get("output_validator_args", group.get("output_validator_flags", group_flags)))
    for path in entries(folder):
        if path.is_dir():
            yield from find_cases(data, path, problem_flags, group_flags)
        elif path.suffix == ".in":
            name = str(path.relative_to(data).with_suffix(""))
            yield Case(name, path, path.with_suffix(".ans"), problem_flags + group_flags)


def find_time_limit(package, limits):
    if "time_limit" in limits:
        return float(limits["time_limit"])
    if (package / ".timelimit").exists():
        return float((package / ".timelimit").read_text())
    ini = package / "domjudge-problem.ini"
    found = ini.exists() and re.search(r"^timelimit\s*=\s*['\"]?([\d.]+)", ini.read_text(), re.M)
    return float(found[1]) if found else None


def find_validator(package):
    """output_validator/ is the program or holds it; output_validators/ holds it."""
    for folder in (package / "output_validator", package / "output_validators"):
        if found := entries(folder):
            return found[0] if len(found) == 1 else folder
    return None


def read_package(package):
    if not (package / "problem.yaml").exists():
        raise ValueError(f"{package} has no problem.yaml, so it is not a problem package")
    config = read_yaml(package / "problem.yaml")
    limits = config.get("limits") or {}
    kinds = words(config.get("type")) + words(config.get("validation"))
    is_legacy = str(config.get("problem_format_version", "legacy")).startswith("legacy")
    multipliers = limits.get("time_multipliers") or {}
    multiplier = limits.get("time_multiplier", 5) if is_legacy else multipliers.get("ac_to_time_limit", 2)

    data = package / "data"
    cases = list(find_cases(data, data, words(config.get("validator_flags")), []))
    problem = Problem(
        cases=[case for case in cases if case.name.startswith(("sample/", "secret/"))],
        seconds=find_time_limit(package, limits),
        memory=int(float(limits.get("memory", 2048)) * MIB),
        output=int(float(limits.get("output", 8)) * MIB),
        time_multiplier=float(multiplier),
        validator=find_validator(package) if "custom" in kinds or not is_legacy else None,
        validator_seconds=float(limits.get("validation_time", 60)),
        is_interactive="interactive" in kinds,
        passes=int(limits.get("validation_passes", 2)) if "multi-pass" in kinds else 1,
    )
    if not problem.cases:
        raise ValueError(f"{package} has no NAME.in under data/sample or data/secret")
    if not problem.validator and {"custom", "interactive", "multi-pass"} & set(kinds):
        raise ValueError(f"{package} needs an output validator, and has none")
    return problem


def read_plain(folder):
    inputs = sorted(folder.glob("*.in"))
    if not inputs:
        raise ValueError(f"{folder} has no NAME.in")
    cases = [Case(path.stem, path, path.with_suffix(".out"), ["case_sensitive"]) for path in inputs]
    return Problem(cases, seconds=0.5, memory=64 * MIB, output=MIB)
