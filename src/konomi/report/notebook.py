"""A result in a notebook: the verdict, the chart and the table, with no script and with styles that stay inside."""

from typing import TYPE_CHECKING

from konomi.report.render import render
from konomi.report.write import arranged

if TYPE_CHECKING:
    from konomi.experiments.result import Result
    from konomi.experiments.study import Study


def html(result: "Result | Study") -> str:
    return render("notebook.html", **arranged(result))
