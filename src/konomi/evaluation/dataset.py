"""A log made ready for experiments. What is settled here holds for every split of it, and for the model that ships."""

from dataclasses import dataclass, replace

import numpy as np

from konomi import text
from konomi.data import extremes
from konomi.data.combine import concat
from konomi.data.events import fingerprints
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation import questions
from konomi.models import Training
from konomi.recommender import prepare

DATA, VALIDATION, TEST = range(3)
_STRAY_COUNT = 100  # times the largest usual count; hours played and quantities in the public logs stay within 5


@dataclass(frozen=True, eq=False)
class Dataset:
    log: Interactions  # with any given validation and test rows, and before any filter on rows per user and item
    roles: np.ndarray | None  # per row: DATA, VALIDATION or TEST; None if all are DATA
    crawlers: Interactions | None  # the rows of users who are neither learned from nor tested
    scale: tuple[float, float]
    liked: float
    repeats: bool
    notes: tuple[str, ...]  # what was settled that the user should know

    @classmethod
    def of(
        cls,
        data: Interactions,
        validation: Interactions | None = None,
        test: Interactions | None = None,
        liked: float | None = None,
        repeats: bool | None = None,
    ) -> "Dataset":
        log = replace(data.unfiltered, min_rows=data.min_rows) if data.unfiltered else data
        given = {role: rows for role, rows in [(VALIDATION, validation), (TEST, test)] if rows}
        roles, crawlers, notes = None, None, []
        if given:
            roles = np.repeat([DATA, *given], [len(log), *map(len, given.values())]).astype(np.uint8)
            log = concat(log, list(given.values()))
        if len(outsized := extremes.crawlers(log.users)):
            theirs = np.isin(log.users, outsized)
            log, crawlers, roles = log.take(~theirs), log.take(theirs), None if roles is None else roles[~theirs]
            notes.append(
                f"{text.count(len(outsized), 'user')} with {len(crawlers):,} rows, far more than anyone else, "
                f"{'is' if len(outsized) == 1 else 'are'} left out of learning and testing."
            )
        scale = data.scale
        if log.kind == "events" and (capped := _capped(log)):
            log, note = capped
            scale, notes = log.scale, [*notes, note]
        if repeats is None:
            repeats, why = questions.usual_repeats(log if roles is None else log.take(roles == DATA))
            notes += [why] if why else []
        # Without repeats, a fold sets aside every held-out pair that training has.
        if repeats and roles is not None and log.clock and (copies := _copies_of_held_out(log, roles)).any():
            if copies[roles == DATA].all():
                raise KonomiError("Every row of the log is in the test or validation set too. Give rows that differ.")
            log, roles = log.take(~copies), roles[~copies]
            notes.append(
                f"Training leaves out {text.count(int(copies.sum()), 'row')} with the user, item and time of a "
                "given test or validation row."
            )
        return cls(log, roles, crawlers, scale, data.liked(liked), bool(repeats), tuple(notes))

    def has(self, role: int) -> bool:
        return role == DATA if self.roles is None else bool((self.roles == role).any())

    def rows(self, users: np.ndarray | None, *roles: int) -> Interactions:
        """The rows in these roles, of the users that the mask `users` marks or else of all."""
        keep = None if self.roles is None else np.isin(self.roles, roles)
        if users is not None:
            keep = users[self.log.users] if keep is None else keep & users[self.log.users]
        return self.log if keep is None else self.log.take(keep)

    def frequent(self, rows: Interactions) -> Interactions:
        """Training rows without the users and items that have too few of them."""
        if not any(rows.min_rows):
            return rows
        return rows.take(extremes.frequent(rows.users, rows.items, rows.min_rows))

    def training(self, rows: Interactions) -> Training:
        """`rows` must be compact."""
        return prepare.training(rows, self.scale, self.liked, self.repeats)


def _copies_of_held_out(log: Interactions, roles: np.ndarray) -> np.ndarray:
    """Per row: the same event is also in a later role, as when the log is whole and the test set is its last month."""
    events, copies = fingerprints(log.users, log.items, log.times), np.zeros(len(log), bool)
    for role in (DATA, VALIDATION):
        copies[roles == role] = np.isin(events[roles == role], events[roles > role])
    return copies


def _capped(log: Interactions) -> tuple[Interactions, str] | None:
    """The log with any stray counts lowered to the largest usual one, and a sentence that says so."""
    if log.values.max() <= _STRAY_COUNT * log.values.min():
        return None
    usual = max([extremes.usual_count(log.users, log.values), *log.event_weights.values()])
    stray = log.values > _STRAY_COUNT * usual
    if not (strays := int(stray.sum())):
        return None
    note = f"{text.count(strays, 'count')} of up to {log.values.max():,.0f}, far above all others, "
    note += f"{'is' if strays == 1 else 'are'} taken as {usual:,.6g}."
    return replace(log, values=np.where(stray, np.float32(usual), log.values)), note
