"""Templates to HTML. Whatever a template prints is escaped, unless it is the template's own markup."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from konomi import __version__, text


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def brief(words: object, most: int = 120) -> str:
    shown = text.printable(str(words)[: most + 1])
    return shown if len(shown) <= most else f"{shown[: most - 1]}…"


@jinja2.pass_context
def _figure(context: jinja2.runtime.Context, value: float | None) -> str:
    return "" if value is None else f"{value:,.{context['decimals']}f}"


def _seconds(value: float) -> str:
    return "<1 ms" if value < 0.001 else f"{1000 * value:.0f} ms" if value < 0.9995 else f"{value:,.1f} s"


def _spec(spec: str) -> Markup:
    """A spec that may wrap after each comma."""
    return Markup(",<wbr>").join(text.printable(spec).split(","))


def _printable(value: Any) -> Any:
    return text.printable(value) if type(value) is str else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("konomi.report"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    assets = {
        name: Markup(files("konomi.report").joinpath("templates", name).read_text(encoding="utf-8"))
        for name in ("figures.css", "page.css", "map.js")
    }
    # The page's policy lets this one script run and nothing load, whatever an item is called.
    digest = base64.b64encode(hashlib.sha256(assets["map.js"].encode()).digest()).decode()
    environment.globals.update(assets=assets, digest=digest, version=__version__, count=text.count)
    environment.filters.update(brief=brief, figure=_figure, seconds=_seconds, spec=_spec)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment
