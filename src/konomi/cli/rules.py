"""The rules for lists, as recommend, similar and compare take them."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from konomi.cli.output import check_text
from konomi.errors import KonomiError
from konomi.io.addresses import without_password

if TYPE_CHECKING:
    from konomi.recommender.rules import RuleOptions

Only = Annotated[str | None, typer.Option(metavar="FILE", help="List only the items in this file.")]
Exclude = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Never list the items in this file; with a user column, each for that user."),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="List only items with this attribute; or compare with <, <=, >, >= or !=. Any of a column's = values "
        "will do; all else must hold.",
    ),
]
MaxPer = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=N", help="At most N items in a list may share a value of this attribute."),
]
Diversity = Annotated[
    float | None,
    typer.Option(
        metavar="0..1",
        help="How much score to give up for unlike items. 0 also turns off the default rule against near-duplicates.",
    ),
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Of the files that options name.")]

_SIGNS = {"<=": "le", ">=": "ge", "!=": "ne", "<": "lt", ">": "gt", "=": "eq"}
_CONDITION = re.compile(f"(.+?)({'|'.join(_SIGNS)})(.*)", re.DOTALL)


class Typed(NamedTuple):
    """The rules as they were typed."""

    only: str | None
    exclude: str | None
    where: list[str] | None
    max_per: list[str] | None
    diversity: float | None

    @property
    def files(self) -> list[str | None]:
        return [self.only, self.exclude]

    @property
    def words(self) -> list[str]:
        """Those of a command line that gives them again. Passwords are left out, for the environment to give."""
        shown = self._replace(
            only=self.only and without_password(self.only), exclude=self.exclude and without_password(self.exclude)
        )
        given = [(name, value) for name, value in shown._asdict().items() if value is not None]
        pairs = [(name, each) for name, value in given for each in (value if isinstance(value, list) else [value])]
        return [word for name, each in pairs for word in (f"--{name.replace('_', '-')}", str(each))]

    def read(self, encoding: str | None, is_item: Callable[[str], bool]) -> "RuleOptions":
        check_text([*(self.where or []), *(self.max_per or [])])
        return {
            "only": None if self.only is None else _items(self.only, encoding, is_item),
            "exclude": None if self.exclude is None else _excluded(self.exclude, encoding, is_item),
            "where": _conditions(self.where) if self.where else None,
            "max_per": dict(map(_cap, self.max_per)) if self.max_per else None,
            "diversity": self.diversity,
        }


def _conditions(where: list[str]) -> dict[str, dict[str, list[str]]]:
    conditions: dict[str, dict[str, list[str]]] = {}
    for condition in where:
        if not (found := _CONDITION.fullmatch(condition)):
            raise KonomiError(
                f"--where takes COLUMN=VALUE, such as genres=Comedy, or a range such as 'price<3', in quotes; "
                f"got {condition!r}."
            )
        conditions.setdefault(found[1].strip(), {}).setdefault(_SIGNS[found[2]], []).append(found[3])
    return conditions


def _cap(typed: str) -> tuple[str, int]:
    column, _, most = typed.rpartition("=")
    if not column or not most.strip().isdecimal():
        raise KonomiError(f"--max-per takes COLUMN=N, such as brand=2; got {typed!r}.")
    return column.strip(), int(most)


def _items(path: str, encoding: str | None, is_item: Callable[[str], bool]) -> list[str]:
    from konomi.io.tables import read_ids

    return read_ids(path, encoding, is_item)


def _excluded(path: str, encoding: str | None, is_item: Callable[[str], bool]) -> Any:
    from konomi.recommender.exclusions import pairs_in

    pairs = None if path == "-" else pairs_in(path, encoding)  # standard input can be read only once
    return _items(path, encoding, is_item) if pairs is None else pairs
