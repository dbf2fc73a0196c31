"""Times a Hop pipeline of a Calculator, two lookups and an Insert/Update against its native twin,
on a PostgreSQL of its own."""

import argparse
import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from compare import timed
from hop_files import Tags, hpl, step
from servers import Database, postgres_server

SALES = {"sale": "Integer", "customer": "String", "sku": "String", "quantity": "Integer"}
SALES |= {"price": "Number"}
PRODUCTS = {"sku": "String", "product_key": "Integer"}
TYPES = {"Integer": "int64", "String": "string", "Number": "double"}
STORED = ["sale", "customer_key", "product_key", "quantity", "amount"]


def hop_pipeline() -> str:
    def read(name: str, fields: dict[str, str]) -> Tags:
        declared = {"field": [{"name": field, "type": kind} for field, kind in fields.items()]}
        layout = {"separator": ",", "enclosure": '"', "header": True, "fields": declared}
        return step(name, "CSVInput", filename=f"{name}.csv", **layout)

    def by(key: str) -> Tags:
        return {"name": key, "field": key, "condition": "="}

    amount = {"field_name": "amount", "calc_type": "MULTIPLY", "value_type": "Number"}
    customer = {"table": "customers", "key": by("customer"), "value": {"name": "customer_key"}}
    product = {"key": by("sku"), "value": {"name": "product_key"}}
    values = [{"name": name, "update": name != "sale"} for name in STORED]
    fact = {"table": "facts", "key": by("sale"), "value": values}
    steps = [
        read("sales", SALES),
        read("products", PRODUCTS),
        step(
            "amount", "Calculator", calculation=amount | {"field_a": "price", "field_b": "quantity"}
        ),
        step("customer", "DBLookup", connection="db", cache=True, lookup=customer),
        step("product", "StreamLookup", lookup=product, **{"from": "products"}),
        step("load", "InsertUpdate", connection="db", lookup=fact),
    ]
    return hpl(steps, "sales>amount>customer>product>load products>product")


def native_pipeline() -> str:
    def read(name: str, fields: dict[str, str]) -> Tags:
        columns = [{"name": field, "type": TYPES[kind]} for field, kind in fields.items()]
        return {"name": name, "read_file": {"path": f"{name}.csv", "columns": columns}}

    amount = {"input": "sales", "columns": {"name": "amount", "expr": "price * quantity"}}
    customer = {"input": "amount", "connection": "db", "table": "customers", "keys": "customer"}
    product = {"input": "customer", "lookup": "products", "keys": "sku"}
    load = {"input": "facts", "connection": "db", "table": "facts", "keys": "sale"}
    steps = [
        read("sales", SALES),
        read("products", PRODUCTS),
        {"name": "amount", "compute": amount},
        {"name": "customer", "database_lookup": customer | {"fields": "customer_key"}},
        {"name": "product", "stream_lookup": product | {"fields": "product_key"}},
        {"name": "facts", "select": {"input": "product", "columns": STORED}},
        {"name": "load", "write_sql": load | {"mode": "upsert"}},
    ]
    return json.dumps({"transforms": steps})


def make_inputs(folder: Path, database: Database, rows: int) -> None:
    customers, products, pick = rows // 10, rows // 100, random.Random(1).randrange
    database.sql(f"""
        create table customers as
          select 'C' || n as customer, n::int8 as customer_key
          from generate_series(0, {customers}) n;
        alter table customers add primary key (customer);
        vacuum analyze customers""")
    listed = "".join(f"P{n},{n}\n" for n in range(products))
    (folder / "products.csv").write_text(f"{','.join(PRODUCTS)}\n{listed}")
    listed = "".join(
        f"{n},C{pick(customers)},P{pick(products)},{pick(1, 20)},{pick(9999) / 100}\n"
        for n in range(rows)
    )
    (folder / "sales.csv").write_text(f"{','.join(SALES)}\n{listed}")


def reset_facts(database: Database, rows: int) -> None:
    """Half of the sales are there, with other values."""
    database.sql(f"""
        drop table if exists facts;
        create table facts (sale int8 primary key, customer_key int8, product_key int8,
                            quantity int8, amount float8);
        insert into facts (sale) select generate_series(0, {rows - 1}, 2);
        vacuum analyze facts;
        checkpoint""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    seconds: dict[str, list[float]] = {"p.hpl": [], "p.json": []}
    tables = set()
    with tempfile.TemporaryDirectory() as temp, postgres_server() as url:
        folder, database = Path(temp), Database(url)
        make_inputs(folder, database, args.rows)
        (folder / "p.hpl").write_text(hop_pipeline())
        (folder / "p.json").write_text(native_pipeline())
        run = [str(args.tenon.resolve()), "run", "--connection", f"db={url}"]
        for _ in range(args.runs):
            for file, walls in seconds.items():
                reset_facts(database, args.rows)
                walls.append(timed([*run, file], folder)[0])
                tables |= {
                    *database.sql("select count(amount), sum(hashtext(f::text)) from facts f")
                }
    if len(tables) != 1 or not min(tables).startswith(f"{args.rows},"):
        sys.exit(f"the tables differ, or lack rows: {tables}")
    hop, native = map(statistics.median, seconds.values())
    print(f"{args.rows:,} rows: Hop {hop:.2f} s, native {native:.2f} s: {hop / native:.2f}x")


if __name__ == "__main__":
    main()
