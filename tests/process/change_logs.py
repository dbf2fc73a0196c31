"""Random change logs of three tables, and a naive reference for their join."""

import csv
import json
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

COLUMNS = {
    "sales": {"id": "int64", "cid": "int32", "amount": "int64", "note": "string"},
    "customers": {"id": "int64", "rid": "string", "name": "string"},
    "regions": {"id": "string", "area": "string"},
}
HEADER = ["id", "cid", "amount", "note", "_id", "rid", "name", "__id", "area", "__op"]


def random_events(seed, count, keys=12):
    """Gives (op, table, before, after). As in PostgreSQL, `before` is at most a key."""
    rng = random.Random(seed)
    ids = {"sales": range(-2, 3 * keys), "customers": range(keys), "regions": "abcd"}
    present = {table: set() for table in COLUMNS}

    def row(table, key):
        def maybe(values):
            return rng.choice(values) if rng.random() < 0.9 else None

        text = f"t{rng.randrange(10 ** rng.randrange(1, 20))}"
        rest = {
            "sales": [maybe(ids["customers"]), rng.randrange(100), maybe([text])],
            "customers": [maybe(ids["regions"]), text],
            "regions": [text],
        }
        return dict(zip(COLUMNS[table], [key, *rest[table]], strict=True))

    for _ in range(count):
        [table] = rng.choices(list(COLUMNS), [6, 3, 1])
        key, other, luck = rng.choice(ids[table]), rng.choice(ids[table]), rng.random()
        if luck < 0.005:
            present[table].clear()
            yield "t", table, None, None
        elif key not in present[table]:
            present[table].add(key)
            yield "c", table, None, row(table, key)
        elif luck < 0.25:
            present[table].remove(key)
            yield "d", table, {"id": key}, None
        elif luck < 0.45 and other not in present[table]:
            present[table] ^= {key, other}
            yield "u", table, {"id": key}, row(table, other)
        else:
            yield "u", table, None, row(table, key)


def append(path, events):
    with path.open("a") as log:
        for op, table, before, after in events:
            event = {"op": op, "source": {"table": table}, "before": before, "after": after}
            print(json.dumps(event), file=log)


def cells(row):
    return ["" if value is None else str(value) for value in row]


@dataclass
class Join:
    """Sales joined to customers, and those to regions."""

    trigger: str = "both"
    deletes: str = "propagate"
    customers: str = "left"
    regions: str = "left"

    def write(self, folder, out, **top):
        """Writes the pipeline, over log.jsonl, and gives its path."""
        steps = [
            {
                "name": table,
                "read_changes": {
                    "path": "log.jsonl",
                    "table": table,
                    "primary_key": "id",
                    "columns": [{"name": name, "type": kind} for name, kind in columns.items()],
                },
            }
            for table, columns in COLUMNS.items()
        ]
        right = [
            {"input": "customers", "keys": "cid", "type": self.customers},
            {"input": "regions", "keys": "rid", "type": self.regions},
        ]
        join = {"left": "sales", "right": right, "trigger": self.trigger, "deletes": self.deletes}
        steps.append({"name": "joined", "change_join": join})
        steps.append(
            {"name": "out", "write_file": {"input": "joined", "path": out, "format": "csv"}}
        )
        (folder / "pipeline.json").write_text(json.dumps({"transforms": steps, **top}))
        return folder / "pipeline.json"

    def _joined(self, sale, tables):
        customer = tables["customers"].get(sale["cid"])
        region = customer and tables["regions"].get(customer["rid"])
        if (not customer and self.customers == "inner") or (not region and self.regions == "inner"):
            return None
        parts = zip([sale, customer, region], COLUMNS.values(), strict=True)
        return cells((row or {}).get(name) for row, columns in parts for name in columns)

    def changes(self, events):
        """Gives the changes of each sale, by its id."""
        tables = {table: {} for table in COLUMNS}
        sent = {}
        out = defaultdict(list)

        def refresh(key):
            sale = tables["sales"].get(key)
            old, new = sent.pop(key, None), sale and self._joined(sale, tables)
            if new:
                sent[key] = new
                out[str(key)].append([*new, "update" if old else "insert"])
            elif old and self.deletes == "propagate":
                out[str(key)].append([*old, "delete"])

        def put(table, key, row):
            if row:
                tables[table][key] = row
            elif self.deletes == "propagate":
                del tables[table][key]
            else:
                return
            if table == "sales":
                refresh(key)
            for sale in tables["sales"].values() if self.trigger == "both" else []:
                region = tables["customers"].get(sale["cid"], {}).get("rid")
                if (table, key) in [("customers", sale["cid"]), ("regions", region)]:
                    refresh(sale["id"])

        for op, table, before, after in events:
            for key in list(tables[table]) if op == "t" else [before["id"]] if before else []:
                put(table, key, None)
            if after:
                put(table, after["id"], after)
        return dict(out)


def written(path: Path):
    """Gives the changes in a file or a folder of parts, by their first column."""
    out = defaultdict(list)
    for part in sorted(path.glob("part-*")) if path.is_dir() else [path]:
        header, *rows = csv.reader(part.read_text().splitlines())
        assert header == HEADER
        for row in rows:
            out[row[0]].append(row)
    return dict(out)
