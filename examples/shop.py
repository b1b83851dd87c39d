"""From a shop's orders to every list that it shows, and a nightly retrain. See docs/shop.md.

The orders are Online Retail (Chen, Sain and Guo 2012), or any file with its columns.

    python examples/shop.py online_retail.csv.gz
"""

import argparse
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import polars as pl

import konomi

PRODUCT = r"^\d{5}"  # other codes are postage, fees and adjustments
CARRIAGE = ["23444", "23574"]
COLUMNS = ["InvoiceNo", "StockCode", "Description", "Quantity", "InvoiceDate", "UnitPrice", "CustomerID"]
TYPES = {"InvoiceNo": pl.String, "StockCode": pl.String, "InvoiceDate": pl.Datetime, "UnitPrice": pl.Float64}
NEEDS = f"It should be CSV in UTF-8, with the columns {', '.join(COLUMNS)} and dates such as 2011-12-01 08:26:00."


def read(path):
    """The orders without postage and fees, and each product's usual name and price."""
    orders = pl.read_csv(path, columns=COLUMNS, schema_overrides=TYPES)
    orders = orders.filter(pl.col("StockCode").str.contains(PRODUCT), ~pl.col("StockCode").is_in(CARRIAGE))
    orders = orders.drop_nulls("CustomerID")
    items = orders.group_by("StockCode").agg(
        name=pl.col("Description").mode().sort().first(), price=pl.col("UnitPrice").median()
    )
    return orders.drop("Description"), items.with_columns(kind=pl.col("name").str.extract(r"(\w+)\W*$"))


def show(title, table):
    print(f"\n{title}")
    for row in table.to_dicts():
        due = f", due {row['due']:%d %b %Y}" if row.get("due") else ""
        print(f"  {row['rank']:>2}. {row['name']}{due}" + (f" ({row['reason']})" if row.get("reason") else ""))


def surfaces(model, customer, product):
    name = model.catalog.label(model.catalog.row(product))
    show("Home page, a stranger", model.recommend(history=[]))
    show(f"Home page, customer {customer}", model.recommend(customer))
    show(f"The same, just after buying {name}", model.recommend(customer, history=[product]))
    show(f"Buy again, on {model.last_time[:10]}", model.recommend(customer, 5, repeats="only"))
    show(f"Product page: like {name}", model.similar(product, 5))
    show("Product page: bought together", model.similar(product, 5, by="together"))
    small = {"price": {"lt": 3}}
    show("Cart: add something small", model.recommend(customer, 5, cart=[product], where=small, explain=True))
    show(
        "E-mail: new to them, and varied",
        model.recommend(customer, repeats="never", max_per={"kind": 1}, diversity=0.3),
    )

    new = {"item_id": "NEW-1", "name": f"{name} SILVER", "price": 9.95}
    model = model.with_items([new, {"item_id": product, "available": False}])
    show(f"A new product, while {name} is sold out: like it", model.similar("NEW-1", 5))
    show("A new customer who bought only that", model.recommend(history=["NEW-1"], k=5))


def retrain(title, orders, items, spec, file):
    print(f"\n{title}", flush=True)  # before the notes that training writes to standard error
    try:
        found = konomi.train(konomi.load(orders, items=items), spec, out=file, if_better=True).info["if_better"]
        print(f"  Replaced: {found['metric']} is {found['new']:.3f}, and was {found['old']:.3f}.")
    except konomi.Kept as kept:
        print(f"  Status {kept.status}. {str(kept).replace(str(file), file.name)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("orders", type=Path)
    parser.add_argument("--model", default="ease", help="As konomi train takes it; auto is better and slower.")
    options = parser.parse_args()
    if not options.orders.is_file():
        raise konomi.KonomiError(f"There is no file {options.orders}.")

    try:
        orders, items = read(options.orders)
    except pl.exceptions.PolarsError as error:
        raise konomi.KonomiError(f"Cannot read {options.orders}: {str(error).splitlines()[0]}. {NEEDS}") from None
    earlier = orders.filter(pl.col("InvoiceDate") < pl.col("InvoiceDate").max() - timedelta(days=7))
    if earlier.is_empty():
        raise konomi.KonomiError(f"{options.orders} spans a week or less. The last week is kept for the retrain.")
    known = items.join(earlier, "StockCode", "semi")
    regulars = earlier.group_by("CustomerID").agg(pl.col("InvoiceNo").n_unique()).sort("InvoiceNo", "CustomerID")
    best_sellers = earlier["StockCode"].value_counts().sort("count", "StockCode")

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "shop.konomi")
        model = konomi.train(konomi.load(earlier, items=known), options.model, out=file)
        surfaces(model, regulars["CustomerID"][len(regulars) * 19 // 20], best_sellers["StockCode"][-2])
        retrain("A night on which the export was cut off", orders.head(300), items, options.model, file)
        retrain("A night with a week of fresh orders", orders, items, options.model, file)


if __name__ == "__main__":
    try:
        main()
    except konomi.KonomiError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
