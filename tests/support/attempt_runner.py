"""The program behind attempts.py. Reads Python statements as JSON and prints what became of each."""

import ctypes
import errno
import json
import os
import sys

libc = ctypes.CDLL(None, use_errno=True)


def c(function, *arguments):
    """Calls libc, and raises its errno."""
    result = getattr(libc, function)(*(ctypes.c_long(value) if type(value) is int else value for value in arguments))
    if result == -1:
        raise OSError(ctypes.get_errno(), function)
    return result


def attempt(statement, names):
    """Only the kernel's refusal is an answer: a mistake in a statement ends the program."""
    try:
        exec(statement, names)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def main():
    setup, statements = json.load(sys.stdin)
    names = {"c": c, "ctypes": ctypes, "os": os}
    exec(setup, names)
    print(json.dumps([attempt(statement, names) for statement in statements]))


if __name__ == "__main__":
    main()
