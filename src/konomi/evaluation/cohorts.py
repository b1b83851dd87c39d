"""Which users take part."""

import re
from dataclasses import dataclass

import numpy as np

from konomi.data.interactions import Interactions
from konomi.errors import KonomiError


@dataclass(frozen=True)
class Cohort:
    kind: str = "all"
    size: int = 0

    @classmethod
    def parse(cls, spec: str) -> "Cohort":
        found = re.fullmatch(r"all|(random|active):\s*([1-9]\d*)", str(spec).strip())
        if not found:
            raise KonomiError(f"Unknown cohort {spec!r}. Write all, random:N or active:N, such as active:300.")
        return cls(found[1], int(found[2])) if found[1] else cls()

    def __str__(self) -> str:
        return f"{self.kind}:{self.size}" if self.size else self.kind

    def users(self, log: Interactions, seed: int) -> np.ndarray | None:
        """Per user: they take part. None if all do."""
        if not self.size:
            return None
        counts = np.bincount(log.users, minlength=len(log.user_ids))
        order = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
        if self.kind == "active":
            order = order[np.argsort(-counts[order], kind="stable")]
        chosen = np.zeros(len(counts), bool)
        chosen[order[: self.size]] = True
        return chosen
