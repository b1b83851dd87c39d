"""NMF, PCA and a neural model on trainers' ratings of Pokémon, with a yardstick to choose between them.

Repeats the experiment in ポケモンのレコメンドを教師なし学習から考える by koshian2 on Qiita. See docs/pokemon.md.

    python examples/pokemon.py [FOLDER]
"""

import argparse
import sys
from pathlib import Path

import altair as alt
import numpy as np
import polars as pl

import konomi

MODELS = {
    "item mean": "top-rated:shrinkage=0",
    "pca": "pca",
    "nmf, 5 factors": "nmf:factors=5",
    "nmf": "nmf",
    "ncf": "ncf",
    "mf": "mf:factors=5,epochs=300,learning_rate=0.02,l2=0.05",
}
ZERO_FILLED = "nmf:factors=5,missing=zero"


def read(folder):
    """The grid of ratings and the base stats. Each has a row per Pokémon, with its name first."""
    return [pl.read_csv(folder / name, encoding="cp932") for name in ("data.csv", "species_normalized.csv")]


def invent():
    """The same design: each trainer weighs five stats, and their best creature gets a 5."""
    rng = np.random.default_rng(0)
    stats = rng.lognormal(0, 0.3, (151, 5)) * rng.lognormal(0, 0.2, (151, 1))
    stats /= stats.max(axis=0)
    worth = stats @ np.hstack([np.eye(5), rng.dirichlet(np.ones(5), 20).T])
    ratings = np.round(1 + 4 * worth / worth.max(axis=0))
    names = pl.DataFrame({"name": [f"Creature {number}" for number in range(1, 152)]})
    return [
        names.hstack(pl.DataFrame(ratings, [f"Trainer {number}" for number in range(1, 26)])),
        names.hstack(pl.DataFrame(stats, ["hp", "attack", "defence", "speed", "special"])),
    ]


def logs(grid, stats):
    """The cells that the article observes, and those that it hides."""
    names, trainers, ratings = grid[:, 0], pl.Series(grid.columns[1:]), grid[:, 1:].to_numpy()
    observed = np.random.RandomState(151).uniform(size=ratings.shape) > 0.6
    items = stats.rename({stats.columns[0]: "item_id"})
    return [
        konomi.load(pl.DataFrame({"user_id": trainers[j], "item_id": names[i], "rating": ratings[i, j]}), items=items)
        for i, j in (observed.nonzero(), (~observed).nonzero())
    ]


def zero_filled_error(observed, hidden):
    """The article reads this model's scores as ratings. konomi does not, since the zeros drag them down."""
    scores = konomi.train(observed, ZERO_FILLED).recommend(k=len(observed.item_ids))
    cells = {"user_id": hidden.user_ids.gather(hidden.users), "item_id": hidden.item_ids.gather(hidden.items)}
    cells = pl.DataFrame(cells | {"rating": hidden.values}).join(scores, ["user_id", "item_id"])
    return cells.select((pl.col("score").clip(*observed.scale) - pl.col("rating")).pow(2).mean().sqrt()).item()


def show(title, table):
    plain = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True, "tbl_formatting": "ASCII_MARKDOWN"}
    with pl.Config(tbl_rows=-1, tbl_width_chars=200, float_precision=3, **plain):
        print(f"\n## {title}\n\n{table}")


def side_by_side(tables):
    """A column of items with their scores for each of `tables`."""
    cells = {label: table.select("item_id", "score").rows() for label, table in tables.items()}
    return pl.DataFrame({label: [f"{item} {score:.2f}" for item, score in rows] for label, rows in cells.items()})


def shared_neighbours(model, items):
    """How many of an item's ten nearest by the model are among its ten nearest by true stats, on average."""
    pairs = ([set(model.similar(item, by=by)["item_id"]) for by in ("model", "attributes")] for item in items)
    return np.mean([len(learned & true) for learned, true in pairs])


def chart(maps, stats):
    """The items in two dimensions, coloured by the second stat."""
    colours = stats.select(item_id=pl.nth(0), attack=pl.nth(2))
    panels = [
        alt.Chart(points.join(colours, "item_id"), title=label, width=170, height=170)
        .mark_circle(size=30, opacity=0.9)
        .encode(alt.X("x:Q", axis=None), alt.Y("y:Q", axis=None), alt.Color("attack:Q").scale(scheme="viridis"))
        .encode(tooltip="item_id:N")
        for label, points in maps.items()
    ]
    return alt.hconcat(*panels)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="holds the article's data.csv and species_normalized.csv")
    parser.add_argument("--chart", type=Path, help="save the item maps here, as .svg, .png or .html")
    options = parser.parse_args()

    grid, stats = read(options.folder) if options.folder else invent()
    observed, hidden = logs(grid, stats)
    print(f"# {options.folder or 'Generated data'}: {len(observed):,} cells observed, {len(hidden):,} hidden")
    result = konomi.compare(observed, list(MODELS.values()), test=hidden, metric="rmse", trials=0)
    errors = result.table.filter(pl.col("model").is_in(list(MODELS.values())), metric="rmse")
    errors = errors.with_columns(pl.col("model").replace({spec: label for label, spec in MODELS.items()}))
    show("RMSE on the hidden cells", errors.select("model", pl.col("value").alias("RMSE"), "low", "high"))
    print(f"\nThe article's NMF fills the gaps with zeros, and has RMSE {zero_filled_error(observed, hidden):.3f}.")
    for run in result.cohorts[0].runs:
        if run.problem:
            print(f"\n{run.name} {run.problem}.")

    labels = [label for label in ("nmf", "pca", "ncf") if label in errors["model"]]
    models = {label: konomi.train(observed, MODELS[label], trials=0) for label in labels}
    print(f"\nPCA's five factors explain {models['pca'].info['explained_variance']:.12f} of the variance.")
    for trainer in grid.columns[2:4]:  # one cares only for attack, the other only for defence
        lists = {label: model.recommend(trainer) for label, model in models.items()}
        show(f"Best unrated for {trainer}", side_by_side(lists))

    item = grid[24, 0]
    nearest = {label: model.similar(item, k=5) for label, model in models.items()}
    show(f"Nearest to {item}", side_by_side(nearest | {"true stats": models["pca"].similar(item, 5, by="attributes")}))
    shared = [shared_neighbours(model, grid[:, 0]) for model in models.values()]
    show("Of ten nearest, those shared with the true stats", pl.DataFrame({"model": labels, "shared": shared}))
    if options.chart:
        maps = {label: model.map() for label, model in models.items()}
        chart(maps | {"true stats": models["pca"].map(by="attributes")}, stats).save(options.chart)


if __name__ == "__main__":
    try:
        main()
    except (konomi.KonomiError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
