import io
import json
import os

import polars as pl
import pytest
import shop
from shipped import trained
from typer.testing import CliRunner

import konomi
from konomi.cli import app, output

LOG = "user,item,rating\n" + "".join(
    f"{u},{i},{1 + (u + i) % 5}\n" for u in range(9) for i in range(9) if u * i % 4 != 1
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained("ease").save("m.konomi")
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path


def run(*words, **more):
    result = CliRunner().invoke(app, list(words), catch_exceptions=False, **more)
    assert result.exit_code == 0, result.stderr
    return result


def listed(*words):
    return pl.read_csv(io.StringIO(run(*words).stdout))["item_id"].to_list()


def test_train_writes_what_the_library_would_and_inspect_describes_it():
    told = run("train", "log.csv", "--model", "ials:factors=3", "--seed", "2", "--out", "new/x", "--json")
    assert konomi.load_model("new/x").recommend().equals(konomi.train("log.csv", "ials:factors=3", seed=2).recommend())
    assert json.loads(told.stdout) == json.loads(run("inspect", "new/x", "--json").stdout)
    assert "ials:factors=3" in run("inspect", "new/x").stdout and "history" in told.stderr


def test_inspect_names_a_blends_members():
    trained("blend-2").save("b.konomi")
    assert "ease, ials;" in run("inspect", "b.konomi").stdout


@pytest.mark.parametrize(
    ("out", "words"),
    [
        ("log.csv", "would overwrite"),
        ("link", "would overwrite"),
        ("notes", "not a model file"),
        (".", "not a plain file"),
        ("notes/m", "Cannot write"),
    ],
)
def test_train_refuses_a_bad_out_before_it_reads_the_log(folder, monkeypatch, out, words):
    (folder / "notes").write_text("mine")
    os.link("log.csv", "link")
    monkeypatch.setattr("konomi.cli.reading.Source.load", lambda _: pytest.fail("the log was read"))
    with pytest.raises(konomi.KonomiError, match=words):
        run("train", "log.csv", "--out", out)
    assert (folder / "log.csv").read_text() == LOG and (folder / "notes").read_text() == "mine"


def test_lists_equal_the_librarys(folder):
    model = trained("ease")
    (folder / "only.txt").write_text("".join(f"{item}\n" for item in range(1, 25)))
    (folder / "no.csv").write_text("item_id,why\n2,sold out\n4,recalled\n")
    filters = {"only": range(1, 25), "exclude": [2, 4], "where": {"genres": ["Action", "Animation"]}}
    flags = ["--only", "only.txt", "--exclude", "no.csv", "--where", "genres=Action", "--where", "genres=Animation"]
    for words, expected in [
        (["--user", "1", "--user", "nobody", *flags], model.recommend([1, "nobody"], **filters)),
        (["--history", f"{model.catalog.label(2)}=5", "--history", "9"], model.recommend(history={3: 5, 9: None})),
        (["--user", "2", "--history", "3=1", "-k", "3"], model.recommend(2, 3, history={3: 1})),
        (["--all"], model.recommend()),
    ]:
        assert listed("recommend", "m.konomi", *words) == expected["item_id"].to_list() != []
    assert listed("similar", "m.konomi", "3", "-k", "4") == model.similar(3, 4)["item_id"].to_list()


@pytest.mark.parametrize(
    ("name", "read"), [("x.csv", pl.read_csv), ("x.parquet", pl.read_parquet), ("x.jsonl", pl.read_ndjson)]
)
def test_everyones_lists_go_to_a_file_by_its_extension(name, read):
    assert run("recommend", "m.konomi", "--all", "--explain", "--out", name).stdout == ""
    columns = ["user_id", "rank", "item_id", "reason"]
    assert read(name).select(columns).rows() == trained("ease").recommend(explain=True).select(columns).rows()


def test_json_is_one_array_even_when_empty(folder):
    rows = json.loads(run("recommend", "m.konomi", "--user", "1", "--explain", "--json").stdout)
    assert [row["because"] for row in rows] == trained("ease").recommend(1, explain=True)["because"].to_list()
    assert json.loads(run("recommend", "m.konomi", "--user", "1", "--where", "year=1", "--json").stdout) == []


def test_predict_keeps_the_order_and_counts_strangers():
    trained("mf").save("r.konomi")
    result = run("predict", "r.konomi", "-", "--user-column", "who", input="who,item\n2,5\nx,5\n1,3\n")
    expected = trained("mf").predict(pl.DataFrame({"user_id": ["2", "x", "1"], "item_id": [5, 5, 3]}))
    assert pl.read_csv(io.StringIO(result.stdout))["rating"].to_list() == pytest.approx(expected["rating"].to_list())
    assert "1 of 3 pairs" in result.stderr


def test_odd_names_stay_text_in_a_terminal_a_spreadsheet_and_json(capsys):
    names = ["[red]x", "=cmd()", "\x1b[2Jy\x9b", "E=mc2", "a/b"]
    rows = pl.DataFrame({"user": [1, 1, 2, 2, 2], "item": list("abcde")})
    model = konomi.train(
        konomi.load(rows, items=pl.DataFrame({"item": list("abcde"), "name": names})), "popular", trials=0
    )
    model.save("odd.konomi")
    assert ",'=cmd()" in run("recommend", "odd.konomi", "--user", "9").stdout
    printed = run("recommend", "odd.konomi", "--history", "E=mc2", "--history", "a/b=2", "--json").stdout
    assert [row["name"] for row in json.loads(printed)] == names[:3] and "\x9b" not in printed
    output._table(model.batches([9]))
    shown = capsys.readouterr().out
    assert "[red]x" in shown and "\x1b[2J" not in shown and "\\x1b[2Jy" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("recommend m.konomi", "Say whom"),
        ("recommend m.konomi --all --user 1", "Say whom"),
        ("recommend m.konomi --all --where Drama", "COLUMN=VALUE"),
        ("recommend m.konomi --all --max-per genres", "COLUMN=N"),
        ("recommend m.konomi --history missing.csv", "missing.csv"),
        ("recommend m.konomi --history log.csv --out log.csv", "would overwrite"),
        ("similar m.konomi 3 --exclude log.csv", "same for every user"),
        ("recommend m.konomi --history 3=five", "not a number"),
        ("recommend m.konomi --history 3=9", "from 1 to 5"),
        ("recommend m.konomi --all --only missing.txt", "missing.txt"),
        ("recommend m.konomi --all --out x.xlsx", "which format"),
        ("recommend m.konomi --all --only log.csv --out log.csv", "would overwrite"),
        ("recommend m.konomi --user \udcff", "not text"),
        ("recommend log.csv --all", "not a konomi model file"),
        ("predict m.konomi log.csv", "estimates no ratings"),
        ("predict m.konomi log.csv --out log.csv", "would overwrite"),
        ("similar m.konomi nothing", "knows no item"),
        ("inspect missing.konomi", "Cannot read the model file"),
    ],
)
def test_a_mistake_is_one_message(words, message):
    with pytest.raises(konomi.KonomiError, match=message):
        run(*words.split())


def test_lists_never_replace_the_log_that_the_model_was_trained_on(folder):
    run("train", "log.csv", "--model", "popular", "--out", "p.konomi")
    with pytest.raises(konomi.KonomiError, match="not konomi's to replace"):
        run("recommend", "p.konomi", "--all", "--out", "log.csv")
    assert (folder / "log.csv").read_text() == LOG


def test_every_surface_and_rule_equals_the_librarys(folder):
    model, fresh = shop.model(), pl.DataFrame({"user_id": ["u1", "new", "u1"], "item_id": ["tent", "paint", "soap"]})
    model.save("s.konomi")
    fresh.write_csv("fresh.csv")
    rules = {"where": {"price": {"lt": 20, "ge": 2}, "brand": {"ne": "Elm"}}, "max_per": {"brand": 2}, "diversity": 0.3}
    flags = "--where price<20 --where price>=2 --where brand!=Elm --max-per brand=2 --diversity 0.3"
    for words, expected in [
        (f"recommend s.konomi --user u1 {flags}", model.recommend("u1", **rules)),
        ("recommend s.konomi --cart torch --cart Tent", model.recommend(cart=["torch", "tent"])),
        ("recommend s.konomi --all --cart torch", model.recommend(model.user_ids, cart=["torch"])),
        ("recommend s.konomi --user u1 --repeats only", model.recommend("u1", repeats="only")),
        ("recommend s.konomi --history fresh.csv", model.recommend(history=fresh)),
        ("recommend s.konomi --all -k 40 --exclude fresh.csv", model.recommend(k=40, exclude=fresh)),
        (f"similar s.konomi torch --by together {flags}", model.similar("torch", by="together", **rules)),
    ]:
        assert listed(*words.split()) == expected["item_id"].to_list() != []
    assert model.trained_at in run("inspect", "s.konomi").stdout


def test_compare_takes_the_rules_and_tells_how_to_repeat_them(folder):
    shop.orders().write_csv("orders.csv")
    shop.items().write_parquet("items.parquet")
    shop.orders()[:50].write_csv("no.csv")
    flags = ["--exclude", "no.csv", "--where", "brand!=Acmee", "--max-per", "brand=1"]
    told = run("compare", "orders.csv", "--items", "items.parquet", "--model", "popular", *flags, "--json")
    assert json.loads(told.stdout)["settings"]["rules"]["max_per"] == {"brand": 1}
    assert "Did you mean 'Acme'" in told.stderr and "named alike" in told.stderr
    assert "--max-per brand=1" in (folder / "konomi-results" / "report.html").read_text()
