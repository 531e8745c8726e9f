"""A private daemon has no operator and no grant file, so its refusals name the arguments of standalone() instead."""

from __future__ import annotations

import re

from .errors import Refused

_FOR_OPERATOR = re.compile(r"the operator can [^;]*$")
_ARGUMENTS = {
    r"^scope\.limits\.(\w+): (\d+) ": r'limits={"\1": \2}',
    r"^scope\.\S+ this key may not (read|write) (.*?); (?:ask for mode|the operator)": r'\1=["\2"]',
    r"^scope\.network\.hosts\S+ (\S+) ": r'hosts=["\1"]',
    r"^scope\.network\.(connect|bind): port (\d+) ": r'ports={"\1": [\2]}',
    r"^scope\.syscalls: ": 'syscalls=["debug"]',
    r'"(session_life_ms|max_sessions|max_cpus)" in ': r"a larger \1=",
}


def for_standalone(refused: Refused) -> Refused:
    advice = _FOR_OPERATOR.search(refused.message)
    for pattern, argument in _ARGUMENTS.items():
        if advice and (asked := re.search(pattern, refused.message)):
            message = f"{refused.message[: advice.start()]}give standalone() {asked.expand(argument)}"
            return type(refused)(message, refused.data)
    return refused
