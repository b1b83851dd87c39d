"""Loading a log from PostgreSQL, beside the driver's bare read of the same table.

It fills the table konomi_benchmark of the database that it is given, and drops it afterwards.
"""

import argparse
import statistics
import time

import polars as pl
from adbc_driver_postgresql import dbapi
from harness import header, row
from speed import SHAPES

import konomi

TABLE = "konomi_benchmark"


def fill(address, log):
    columns = {"user_id": log.user_ids.gather(log.users), "item_id": log.item_ids.gather(log.items)}
    table = pl.DataFrame(columns | {"rating": log.values, "timestamp": pl.Series(log.times).cast(pl.Datetime("us"))})
    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(TABLE, table, mode="create")


def bare_read(address):
    with dbapi.connect(address) as connection, connection.cursor() as cursor:
        return len(cursor.execute(f"SELECT * FROM {TABLE}").fetch_polars())


def load(address):
    return len(konomi.load(address, table=TABLE))


def seconds(read, address):
    started = time.perf_counter()
    read(address)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="such as postgresql://user@localhost/scratch")
    parser.add_argument("--shape", choices=SHAPES, default="10M")
    options = parser.parse_args()
    fill(options.address, konomi.generate(*SHAPES[options.shape]))
    try:
        rows = load(options.address)  # and a warm-up
        rounds = [[seconds(read, options.address) for read in (bare_read, load)] for _ in range(3)]
    finally:
        with dbapi.connect(options.address, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE {TABLE}")
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    header("Rows", "The driver's seconds", "konomi's seconds", "Ratio")
    row(f"{rows:,}", f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
