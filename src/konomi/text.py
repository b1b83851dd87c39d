"""Numbers in words, and users' text made safe to print."""

import re

# Control characters start terminal escapes; the direction overrides reorder whatever follows them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """`text` with everything that a terminal would obey spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def count(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(words: list[str]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def decimals(largest: float) -> int:
    """Places for scores up to `largest`: three, or more where three would not tell them apart."""
    return 3 if not 0 < largest < 0.1 else 4 if largest >= 0.005 else 5


def score(value: float, largest: float | None = None) -> str:
    """`largest` is that of the scores which stand beside this one."""
    return f"{value:.{decimals(value if largest is None else largest)}f}"


def size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"


def duration(seconds: float) -> str:
    """A span in the largest unit of which it holds at least two."""
    for unit, length in [("year", 31_557_600), ("month", 2_629_800), ("day", 86_400), ("hour", 3600), ("minute", 60)]:
        if seconds >= 2 * length:
            return count(round(seconds / length), unit)
    return count(round(seconds), "second")
