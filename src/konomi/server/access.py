"""Who may ask."""

import hmac
import ipaddress
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from konomi.errors import KonomiError

KEY_VARIABLE = "KONOMI_API_KEY"
# These say nothing of users or items. The page asks for the key itself.
OPEN_PATHS = frozenset(["/", "/page.css", "/page.js", "/health", "/openapi.json"])
WRITES = frozenset([("POST", "/events"), ("POST", "/items"), ("DELETE", "/user")])


@dataclass(frozen=True)
class Access:
    key: bytes | None = field(repr=False)
    hosts: frozenset[bytes] | None  # the names that a request may call the server by; None allows any
    has_store: bool = False
    local_hosts: frozenset[bytes] = frozenset()  # the names by which a write needs no key

    @classmethod
    def on(cls, host: str, no_auth: bool = False, other_names: Iterable[str] = (), has_store: bool = False) -> "Access":
        """The rules for a server that listens on `host`."""
        key, private = os.fsencode(os.environ.get(KEY_VARIABLE, "").strip()) or None, _is_loopback(host)
        if key and no_auth:
            raise KonomiError(f"{KEY_VARIABLE} is set and --no-auth is given. Drop one of them.")
        if not (private or key or no_auth):
            raise KonomiError(
                f"On {host or 'every address'}, anyone who can connect could learn users' tastes. "
                f"Set an API key in {KEY_VARIABLE}, or give --no-auth if the network is trusted."
            )
        local = _hosts(["localhost", "127.0.0.1", "[::1]", bracketed(host)])
        hosts = local | _hosts(other_names) if private or other_names else None
        return cls(key, hosts, has_store, local if private else frozenset())

    def refusal(self, method: str, path: str, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        """The status and the reason, if this request is not to be answered."""
        # A web page can point its own domain at 127.0.0.1 and so read from here, but it then sends that name.
        host = _without_port(headers.get(b"host", b"localhost"))
        if self.hosts is not None and host not in self.hosts:
            return 421, "This server does not go by that host name. Start it with --allow-host NAME to add one."
        if (method, path) in WRITES:
            if not self.has_store:
                return 405, "This server takes no writes. Start it with --store FILE, or --store postgresql://..."
            if b"origin" in headers or b"sec-fetch-site" in headers:  # browsers add these, and a page cannot drop them
                return 403, "A web page cannot send writes. Send them from your own back end."
            if self.key is None and host not in self.local_hosts:
                return 403, f"Beyond loopback, writes need an API key. Start the server with one in {KEY_VARIABLE}."
        if self.key is None or path in OPEN_PATHS:
            return None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = [token.strip() if scheme.lower() == b"bearer" else b"", headers.get(b"x-api-key", b"")]
        if any(hmac.compare_digest(each, self.key) for each in offered):
            return None
        return 401, "This needs the API key. Send the header Authorization: Bearer KEY."


def bracketed(host: str) -> str:
    """An address as a URL writes it."""
    return f"[{host}]" if ":" in host else host


def _hosts(names: Iterable[str]) -> frozenset[bytes]:
    return frozenset(_without_port(os.fsencode(name)) for name in names)


def _without_port(host: bytes) -> bytes:
    name, colon, port = host.lower().rpartition(b":")
    return name if colon and port.isdigit() else host.lower()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
