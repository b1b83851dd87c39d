"""The test and validation sets of compare, study and train."""

from typing import TYPE_CHECKING, Any, NamedTuple

from konomi.cli.options import Asked
from konomi.cli.reading import Source

if TYPE_CHECKING:
    from konomi.data.interactions import Interactions


class Given(NamedTuple):
    """The paths of the test and validation sets."""

    test: str | None
    validation: str | None

    @classmethod
    def of(cls, data: Source, asked: Asked, test: str | None) -> "Given":
        """Those that were named, or else those beside the training file in a folder of given splits."""
        from konomi.experiments.config import given_in

        return cls(*(each and str(each) for each in given_in(data.paths, asked.split, test, asked.validation)))

    def load(self, data: Source, log: "Interactions") -> Any:
        return {name: data.load_test(path, log) for name, path in self._asdict().items() if path}
