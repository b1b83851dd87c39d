"""The manual is true: its examples run, its links lead somewhere, and its reference is the declarations'."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import konomi
from konomi.cli import app

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for language, code in re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^\$ konomi (.*)", code.replace("\\\n", ""), re.M):
            done = CliRunner().invoke(app, shlex.split(line, comments=True))
            assert done.exit_code == 0, (line, done.output, done.exception)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_reference_is_up_to_date():
    for name, text in runpy.run_path(str(ROOT / "docs/reference.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run make docs"


def test_every_public_name_option_and_setting_has_help():
    assert all(getattr(konomi, name).__doc__ for name in konomi.__all__)
    for command in typer.main.get_command(app).commands.values():
        assert command.help and all(each.help for each in command.params)
    for model in konomi.models.REGISTRY.values():
        assert model.__doc__ and all(field.description for field in model.model_fields.values())
