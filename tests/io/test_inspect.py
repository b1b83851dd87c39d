import json

import typer
from typer.testing import CliRunner

from konomi.cli import app
from konomi.cli.reading import Source, reads_data

LOG = "user,item,rating,date\n1,a,5,2024-01-01\n1,a,4,2024-01-02\n1,b,1,2024-01-03\n2,a,3,2024-01-31\n,b,2,2024-01-04\n"


def test_json_holds_the_figures_and_notes_go_aside():
    result = CliRunner().invoke(app, ["inspect", "-", "--json"], input=LOG)
    summary = json.loads(result.stdout)
    expected = {"rows": 4, "users": 2, "items": 2, "kind": "ratings", "scale": [1, 5], "density": 0.75, "duplicates": 1}
    assert summary == summary | expected | {"liked": 4, "liked_share": 0.5}
    assert summary["time"] == {"first": "2024-01-01T00:00:00Z", "last": "2024-01-31T00:00:00Z", "seconds": 30 * 86400}
    assert summary["rows_per_user"] == {"min": 1, "median": 2, "max": 3, "top_tenth_share": 0.75}
    assert summary["left_out"] == [{"reason": "no user", "rows": 1, "first": "line 6"}]
    assert "Left out 1 row: no user (first at line 6)." in result.stderr


def test_the_text_counts_the_rows_left_out_once():
    assert CliRunner().invoke(app, ["inspect", "-"], input=LOG).output.count("1 row: no user") == 1


def test_the_text_shows_users_words_without_obeying_them(saved):
    items = saved("item,\x1b[31m[red]colour\na,green\nb,blue\n", "items.csv")
    result = CliRunner().invoke(app, ["inspect", str(saved(LOG)), "--items", str(items), "--liked", "3"], color=True)
    assert "75% of rows, rated 3 or more" in result.stdout
    assert "\\x1b[31m[red]colour" in result.stdout and "\x1b" not in result.output


def test_a_source_repeats_the_words_that_made_it():
    seen, probe = [], typer.Typer()

    @probe.command()
    @reads_data
    def command(data: Source, k: int = 1) -> None:
        seen.append((data, k))

    CliRunner().invoke(probe, ["a.csv", "b.csv", "--no-header", "--unrated", "-1", "--items", "i.csv", "--k", "2"])
    data, k = seen[0]
    CliRunner().invoke(probe, data.arguments)
    assert (data.paths, data.options, k) == (["a.csv", "b.csv"], {"items": "i.csv", "unrated": -1, "header": False}, 2)
    assert seen[1] == (data, 1)
