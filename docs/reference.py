"""Writes docs/models.md and docs/commands.md from the declarations in the source: `make docs`."""

import inspect
from pathlib import Path

import typer

from konomi.cli import app
from konomi.models import REGISTRY, Model, reference

HEAD = "<!-- Written by `make docs`; change the declarations in the source instead. -->"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines)


def models():
    overview = [
        [f"[`{name}`](#{name})", ", ".join(model.kinds), model.cost, reference.summary(model)]
        for name, model in REGISTRY.items()
    ]
    parts = [
        "# Models",
        "[Choosing a model](choosing.md) says which to try. In formulas, r is a rating, mu the training mean, n_u and "
        "n_i a user's and an item's rows, and X the users x items matrix. A default of `auto` follows the log.",
        table(["Name", "Logs", "Cost", "What it is"], overview),
        f"Every model also takes `min_item_count`. {Model.model_fields['min_item_count'].description}",
    ]
    for name, model in REGISTRY.items():
        parts += [f"## {name}", f"`konomi.models.{model.__name__}`. {inspect.getdoc(model)}"]
        if own := [row for row in reference.settings(model) if row.name not in Model.model_fields]:
            rows = [[f"`{row.name}`", f"`{row.default}`", row.values, row.tuned, row.help] for row in own]
            parts.append(table(["Setting", "Default", "Values", "Tuned over", "Meaning"], rows))
    return parts


def commands():
    def rows(command):
        found = []
        for each in command.params:
            words = each.opts[0] if each.opts[0].startswith("-") else ""
            value = "" if getattr(each, "is_flag", False) else each.metavar or each.name.upper()
            default = "" if each.default is None or each.default is False else f"`{each.default}`"
            found.append([f"`{f'{words} {value}'.strip()}`", default, each.help or ""])
        return found

    group, header = typer.main.get_command(app), ["Option", "Default", "Meaning"]
    shared = [row for row in rows(group.commands["inspect"]) if row in rows(group.commands["train"])]
    shared = [row for row in shared if row[0].startswith("`--")]
    parts = [
        "# Commands",
        "Results go to standard output; progress and notes go to standard error. A mistake gives one message and exit "
        "status 2, and Ctrl-C gives 130.",
    ]
    for name, command in group.commands.items():
        reads = all(row in rows(command) for row in shared)
        own = [row for row in rows(command) if not (reads and row in shared)]
        also = " It also takes the [options for logs](#options-for-logs)." * reads
        parts += [f"## konomi {name}", f"{inspect.cleandoc(command.help)}{also}", table(header, own)]
    return [*parts, "## Options for logs", "[Your data](data.md) explains these.", table(header, shared)]


def pages():
    return {f"{page.__name__}.md": "\n\n".join([HEAD, *page()]) + "\n" for page in (models, commands)}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
