"""The MovieLens layouts (100K, 1M, 10M and later), and their download."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import polars as pl

from konomi.data.ids import positions
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError, unknown
from konomi.io import cells
from konomi.io.options import Reading
from konomi.io.sources import open_table
from konomi.io.sources.base import Table
from konomi.io.sources.databases import is_database
from konomi.io.sources.paths import Node, is_path, locate
from konomi.io.times import microseconds
from konomi.progress import bar, note

ADDRESS = "https://files.grouplens.org/datasets/movielens/"
MD5 = {
    "100k": "0e33842e24a9c977be4e0107933c0723",
    "1m": "c4d9eecfca2ab87c1945afe126590906",
    "10m": "ce571fd55effeba0271552578f2648bd",
    "20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "25m": "6b51fb2759a8657d3bfcbfc42b592ada",
    "32m": "d472be332d4daa821edc399621853b57",
}
_TERMS = (
    "MovieLens is by GroupLens Research, University of Minnesota, for research use: credit it (Harper and Konstan, "
    "2015), and ask GroupLens before any commercial use or redistribution. The README in the zip has the full terms."
)
_GENRES_100K = """unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror
    Musical Mystery Romance Sci-Fi Thriller War Western"""
_OCCUPATIONS_1M = """other academic artist clerical student customer-service health-care executive farmer homemaker
    school-pupil lawyer programmer retired sales scientist self-employed technician tradesman unemployed writer"""
_COLUMNS = {
    "u.item": ["item_id", "title", "released", "video", "address", *_GENRES_100K.split()],
    "u.user": ["user_id", "age", "gender", "occupation", "zip"],
    "movies.dat": ["item_id", "title", "genres"],
    "users.dat": ["user_id", "gender", "age", "occupation", "zip"],
}


def open_attributes(source: Any, plain: Reading, role: str) -> Table:
    """An item or user table. MovieLens's own have no header, so their names tell their columns and encoding."""
    node = locate(source) if is_path(source) and str(source) != "-" and not is_database(source) else None
    name = node.name.removesuffix(".gz") if node else ""
    if node is None or name not in _COLUMNS or plain.query:
        return open_table(source, plain, role=role)
    # movies.dat is Latin-1 in 1M, the one layout that describes its users, and UTF-8 elsewhere.
    users = cast(Node, node.parent) / "users.dat"
    if name != "movies.dat" or (users.is_file() and re.match(rb"\d+::[MF]::", users.read_bytes())):
        plain = Reading(encoding=plain.encoding or "latin-1")
    table = open_table(node, plain, role=role)
    columns = [column for column in _COLUMNS[name] if column != "video" or len(table.columns) == len(_COLUMNS[name])]
    if table.header or len(table.columns) != len(columns):
        return table
    frame = table.frame.cast(pl.String).rename(dict(zip(table.columns, columns, strict=True)))
    if name == "u.item":
        genres = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES_100K.split()[1:]]
        frame = frame.select("item_id", "title", genres=pl.concat_list(genres))
    if name == "users.dat":
        frame = frame.with_columns(
            pl.col("occupation").replace({str(n): job for n, job in enumerate(_OCCUPATIONS_1M.split())})
        )
    if "zip" in columns:
        frame = frame.with_columns(pl.col("zip").str.head(1))  # the region
    return replace(table, frame=frame, header=True)


def with_tags(log: Interactions, file: Node, reading: Reading) -> Interactions:
    """The log with the dated tags on its items."""
    table = open_table(file, Reading(encoding=reading.encoding))
    if len(table.columns) != 4 or table.head.is_empty():
        return log
    user, item, tag, time = table.columns
    tags = pl.DataFrame(
        {
            "user": positions(log.user_ids, table.id_column(user)),
            "item": positions(log.item_ids, table.id_column(item)),
            "tag": cells.trimmed(table[tag].cast(pl.String)),
            "time": microseconds(table[time], None, table.where),
        }
    )
    return replace(log, tags=tags.filter(pl.col("item") >= 0).drop_nulls())


def download(size: str) -> Path:
    """The zip of one MovieLens set, fetched into the user's cache unless it is there and sound."""
    import pooch

    if size not in MD5:
        raise unknown("MovieLens set", size, MD5)
    name = f"ml-{size}.zip"
    cache = pooch.create(pooch.os_cache("konomi"), ADDRESS, registry={name: f"md5:{MD5[size]}"}, env="KONOMI_CACHE")

    def fetch(address: str, scratch: str, _: object) -> None:
        note(f"Downloading {address} to {cache.abspath}. {_TERMS}")
        with bar(name) as show:
            pooch.HTTPDownloader(progressbar=_Progress(show), chunk_size=1 << 16, timeout=30)(address, scratch, None)

    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        return Path(cache.fetch(name, downloader=fetch))
    except (OSError, ValueError) as error:
        why = "its checksum is wrong" if "hash of downloaded file" in str(error) else type(error).__name__
        if type(error).__name__ == "SSLError":
            why = (
                "the host's certificate has expired"
                if "expired" in str(error)
                else "the host's certificate is not trusted"
            )
        raise KonomiError(
            f"Cannot download {ADDRESS}{name} to {cache.abspath} ({why}). "
            f"Try again, or fetch it some other way and give the path of the zip, whose MD5 should be {MD5[size]}."
        ) from error
    finally:
        logger.disabled = was_disabled


class _Progress:
    """Our bar, in the shape that pooch expects."""

    def __init__(self, show: Any) -> None:
        self.show, self.done, self.total = show, 0, 0

    def update(self, more: int) -> None:
        self.done += more
        self.show(min(self.done, self.total), self.total)

    def reset(self) -> None:
        self.done = 0

    close = reset
