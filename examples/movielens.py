"""When does collaborative filtering beat popularity, and what does FM add to MF?

Repeats the experiment in 「推薦システム実践入門」の深堀り by @ground__around on Qiita: as its code runs, as its text
intends, and with its traps removed. See docs/movielens.md.

    python examples/movielens.py movielens:10m
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import altair as alt
import numpy as np
import polars as pl

import konomi
from konomi.models import FM, MF, TopRated, UserKNN

PROTOCOL = {"split": "last:20", "metric": "map@10", "liked": 4}
FLOOR = 10


class SameFloorFM(FM):
    """`fm` lets any item with attributes into a list. Here it must clear the floor, like the models beside it."""

    def described(self, train):
        return np.zeros(train.n_items, bool)


def without_rare_items(train):
    matrix = train.matrix.where(train.counts[train.matrix.indices] >= FLOOR)
    return replace(train, queries=replace(train.queries, matrix=matrix, times=None))


class PrunedMF(MF):
    def fit(self, train, context):
        return super().fit(without_rare_items(train), context)


class PrunedFM(SameFloorFM):
    def fit(self, train, context):
        return super().fit(without_rare_items(train), context)


KNN = UserKNN(similarity="pearson", centering="mean", k=30, min_k=1, min_item_count=1)
CHANGED_KNN = KNN.with_settings(similarity="pearson_baseline", shrinkage=100, k=15, min_k=5)
MF_SETTINGS = {"factors": 5, "learning_rate": 0.005, "epochs": 50, "biases": False}
FM_SETTINGS = {"factors": 10, "epochs": 20, "min_item_count": FLOOR}

AS_INTENDED = {
    "mean rating": TopRated(min_item_count=FLOOR),
    "default kNN": KNN,
    "changed kNN": CHANGED_KNN,
    "MF": MF(**MF_SETTINGS, min_item_count=100),
    "FM": SameFloorFM(**FM_SETTINGS),
    "FM + attributes": SameFloorFM(**FM_SETTINGS, side=True),
}
# The article's FM divides its step by the batch size, so its vectors learn nothing and its biases barely start to.
STUNTED_FM = PrunedFM(**FM_SETTINGS, interactions=False, learning_rate=0.001)
AS_RUN = AS_INTENDED | {
    "changed kNN": KNN.with_settings(k=15, min_k=5),  # its similarity option is never read
    "MF": PrunedMF(**MF_SETTINGS, min_item_count=FLOOR),
    "FM": STUNTED_FM,
    "FM + attributes": STUNTED_FM.with_settings(side=True),
}
TRAPS_REMOVED = {
    "popular": "popular",
    "mean rating": AS_INTENDED["mean rating"],
    "default kNN": KNN.with_settings(min_item_count=FLOOR),
    "changed kNN": CHANGED_KNN.with_settings(min_item_count=FLOOR),
    "tuned kNN": "user-knn",
    "MF": MF(**MF_SETTINGS, min_item_count=FLOOR),
    "biases alone": SameFloorFM(**FM_SETTINGS, interactions=False),
    "FM": AS_INTENDED["FM"],
    "FM + attributes": AS_INTENDED["FM + attributes"],
    "ranking FM": SameFloorFM(**FM_SETTINGS, input="presence"),
}
QUESTIONS = [
    ("default kNN", "mean rating"),
    ("changed kNN", "mean rating"),
    ("changed kNN", "popular"),
    ("tuned kNN", "popular"),
    ("biases alone", "MF"),
    ("FM", "biases alone"),
    ("FM + attributes", "FM"),
    ("ranking FM", "FM"),
    ("ranking FM", "popular"),
]


def labelled(table, models):
    """The rows of these models, under the labels used here."""
    labels = {getattr(model, "spec", model): label for label, model in models.items()}
    return table.filter(pl.col("model").is_in(list(labels))).with_columns(pl.col("model").replace(labels))


def show(title, table, index, across):
    """Print value ± half the interval, as a Markdown table."""
    rows = table.drop_nulls("low").iter_rows(named=True)
    cells = [row | {"cell": f"{row['value']:.4f} ± {(row['high'] - row['low']) / 2:.4f}"} for row in rows]
    plain = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True, "tbl_formatting": "ASCII_MARKDOWN"}
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, fmt_str_lengths=60, **plain):
        print(f"\n## {title}\n\n{pl.DataFrame(cells).pivot(across, index=index, values='cell')}")


def differences(user_scores):
    """Each question's paired difference, with a 95% interval of its own."""
    wide = user_scores.drop_nulls("map@10").pivot("model", index=["cohort", "user_id"], values="map@10")
    parts = []
    for first, second in QUESTIONS:
        gap = pl.col(first) - pl.col(second)
        mean, margin = gap.mean(), 1.96 * gap.std() / pl.len().sqrt()
        figures = wide.group_by("cohort", maintain_order=True).agg(value=mean, low=mean - margin, high=mean + margin)
        parts.append(figures.with_columns(difference=pl.lit(f"{first} - {second}")))
    return pl.concat(parts)


def chart(tables):
    panels = []
    for title, table in tables.items():
        base = alt.Chart(table).encode(y=alt.Y("model:N", sort=None, title=None), yOffset=alt.YOffset("cohort:N"))
        bars = base.mark_bar().encode(alt.X("value:Q", title="MAP@10"), alt.Color("cohort:N").legend(orient="top"))
        whiskers = base.mark_rule(aria=False).encode(x="low:Q", x2="high:Q")
        panels.append((bars + whiskers).properties(title=title, width=480, height=alt.Step(8)))
    return alt.vconcat(*panels).resolve_scale(x="shared")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="a MovieLens folder or zip, or movielens:100k|1m|10m")
    parser.add_argument("--users", type=int, default=300, help="in each of the article's two cohorts")
    parser.add_argument("--trials", type=int, help="for the tuned kNN; by default it follows the log's shape")
    parser.add_argument("--chart", type=Path, help="save the bar chart here, as .svg, .png or .html")
    options = parser.parse_args()

    log = konomi.load(options.data)
    tags_only = replace(log, item_attributes=None, user_attributes=None)  # the article reads no genres or ages
    cohorts, tables = [f"random:{options.users}", f"active:{options.users}"], {}
    print(f"# MAP@10 on each user's latest 20 ratings: {log}")
    for title, data, models, groups in [
        ("As run", tags_only, AS_RUN, cohorts),
        ("As intended", tags_only, AS_INTENDED, cohorts),
        ("Traps removed", log, TRAPS_REMOVED, [*cohorts, f"random:{10 * options.users}"]),
    ]:
        result = konomi.compare(data, list(models.values()), cohorts=groups, trials=options.trials, **PROTOCOL)
        tables[title] = labelled(result.table.filter(metric="map@10"), models)
        show(title, tables[title], "model", "cohort")

    print("\nThe tuned kNN:", *(f"{each.name}: {each.models['user-knn'].spec}" for each in result.cohorts), sep="\n  ")
    show("Paired differences", differences(labelled(result.user_scores, TRAPS_REMOVED)), "difference", "cohort")
    segments = labelled(result.segments, {label: TRAPS_REMOVED[label] for label in ("MF", "FM")})
    segments = segments.filter(pl.col("by").str.starts_with("rating"), cohort=cohorts[1])
    show("Active users, by how they rate", segments, ["by", "segment"], "model")

    models = {label: TRAPS_REMOVED[label] for label in ("popular", "mean rating", "changed kNN", "tuned kNN")}
    study = konomi.study(
        log, list(models.values()), vary="history", cohort=groups[-1], trials=options.trials, **PROTOCOL
    )
    show("History length alone", labelled(study.table, models), "model", "x")
    verdict = study.verdict
    for label, model in models.items():
        verdict = verdict.replace(getattr(model, "spec", model), label)
    print(f"\n{verdict}")
    if options.chart:
        chart(tables).save(options.chart)


if __name__ == "__main__":
    try:
        main()
    except konomi.KonomiError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
