"""Sizes and durations, spelled as on the command line."""

from __future__ import annotations

import math
import re
from datetime import timedelta
from fractions import Fraction
from typing import Union

Size = Union[int, str]
Duration = Union[float, str, timedelta]

_NUMBER = r"\s*(\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})\s*"
_SIZE = re.compile(_NUMBER + r"(?:([kmgt])i?b?|b|bytes?)?\s*", re.ASCII)
_TIME_PART = re.compile(_NUMBER + r"([a-z]*)\s*", re.ASCII)
_MILLISECONDS = {
    name: factor
    for factor, names in (
        (1, "ms msec millisecond milliseconds"),
        (1000, "s sec secs second seconds"),
        (60_000, "m min mins minute minutes"),
        (3_600_000, "h hr hrs hour hours"),
        (86_400_000, "d day days"),
    )
    for name in names.split()
}


def count(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError(f"{name}: {value!r} is not a whole number of 0 or more")
    return value


def size_bytes(name: str, value: Size) -> int:
    if not isinstance(value, str):
        return count(name, value)
    match = _SIZE.fullmatch(value.lower())
    if not match:
        raise ValueError(f"{name}: {value!r} is not a size; write one such as 4096, '64K', '256M' or '1GiB'")
    return int(Fraction(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def _spelled_ms(text: str) -> Fraction | None:
    if re.fullmatch(_NUMBER, text, re.ASCII):
        return Fraction(text) * 1000
    parts = _TIME_PART.findall(text)
    if not parts or _TIME_PART.sub("", text) or any(unit not in _MILLISECONDS for _, unit in parts):
        return None
    return sum((Fraction(number) * _MILLISECONDS[unit] for number, unit in parts), Fraction())


def duration_ms(name: str, value: Duration) -> int:
    """A bare number is seconds. Rounds up, from the decimal spelling, so that 0.1 is exactly 100."""
    amount = value.total_seconds() if isinstance(value, timedelta) else value
    exact = None
    if isinstance(amount, str):
        exact = _spelled_ms(amount.lower())
    elif isinstance(amount, (int, float)) and not isinstance(amount, bool) and 0 <= amount < math.inf:
        exact = Fraction(str(amount)) * 1000
    if exact is None:
        raise ValueError(f"{name}: {value!r} is not a duration; write seconds, or one such as '500ms' or '1m30s'")
    return math.ceil(exact)
