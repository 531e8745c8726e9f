"""The default output validator of the problem package format. It only compares bytes, so it needs no sandbox."""

import itertools
import re

NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
SWITCHES = ("case_sensitive", "space_change_sensitive")
TOLERANCES = {
    "float_tolerance": ("absolute", "relative"),
    "float_absolute_tolerance": ("absolute",),
    "float_relative_tolerance": ("relative",),
}


def parse(flags):
    options, rest = {}, iter(flags)
    for flag in rest:
        if flag in SWITCHES:
            options[flag] = True
        elif flag in TOLERANCES:
            options |= dict.fromkeys(TOLERANCES[flag], float(next(rest, "")))
        else:
            raise ValueError(f"the default validator has no flag {flag!r}")
    return options


def same_token(given, wanted, options):
    if ("absolute" in options or "relative" in options) and NUMBER.fullmatch(wanted) and NUMBER.fullmatch(given):
        allowed = max(options.get("absolute", 0), options.get("relative", 0) * abs(float(wanted)))
        return given == wanted or abs(float(given) - float(wanted)) <= allowed
    return given == wanted if "case_sensitive" in options else given.lower() == wanted.lower()


def is_correct(output, answer, flags):
    options = parse(flags)
    token = re.compile(rb"\S+|\s+" if "space_change_sensitive" in options else rb"\S+")
    pairs = itertools.zip_longest(token.finditer(output), token.finditer(answer))
    return all(given and wanted and same_token(given[0], wanted[0], options) for given, wanted in pairs)
