"""Addresses of databases, and how to show them without their passwords. Light: the command line imports it."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_SCHEME = re.compile(r"(?:jdbc:)?([a-z][\w.+-]+):/+", re.IGNORECASE)  # pathlib makes one slash of two
_SECRET = re.compile(r"""(?:(?<=[?&;\s])|^)(\w*(?:password|passwd|pwd))\s*=\s*('[^']*'|[^&]*)&?""", re.IGNORECASE)
_LOGIN = re.compile(r"(?s)(?P<before>.*?:/+)(?P<user>[^:/?]*):(?P<password>.*)@(?P<after>[^@]*)")
_OPTIONS = re.compile(r"([^/?@]*@[^/?@]*|[^/?@:]*(:\d+)?)(/[^?@]*)?(?P<options>\?\w+=[^@]*@.*)", re.DOTALL)


class Address(NamedTuple):
    shown: str  # all but the secrets
    secrets: dict[str, str]  # `password`, and any other such as `sslpassword`


def scheme_of(source: object) -> str | None:
    """`postgresql` for `postgresql+psycopg://host/shop`, and None for a path or anything else."""
    found = _SCHEME.match(source) if isinstance(source, str) else None
    return found[1].lower().partition("+")[0] if found and found[0].endswith("//") else None


def parse(address: str) -> Address:
    """People leave @, / and # in passwords unescaped, so a password runs to the last @ before the options."""
    secrets, options = {}, ""
    if scheme := _SCHEME.match(address):
        if found := _OPTIONS.fullmatch(address, scheme.end()):  # as in ?user=ann@example.com
            address, options = address[: found.start("options")], found["options"]
        if (login := _LOGIN.fullmatch(address)) and not scheme[1].lower().startswith("sqlite"):
            secrets["password"] = unquote(login["password"])
            address = f"{login['before']}{login['user']}@{login['after']}"
    address += options
    for name, value in _SECRET.findall(address):
        secrets["password" if name.lower() in ("passwd", "pwd", "password") else name] = unquote(value)
    return Address(_SECRET.sub("", address).rstrip("?&; ") if secrets else address, secrets)


def without_password(source: object) -> str:
    return parse(str(source)).shown
