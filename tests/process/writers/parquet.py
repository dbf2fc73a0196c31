"""Writes the Parquet files of test_other_parquet.py."""

from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import polars
import pyarrow as pa
import pyarrow.parquet as pq

POINT = pa.struct([("x", pa.int64()), ("tags", pa.list_(pa.string()))])
TABLE = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int32()),
        "town": ["Köln", None, "Köln"],
        "price": pa.array([Decimal("1.50"), Decimal("-20.25"), None], pa.decimal128(9, 2)),
        "ratio": [0.5, None, -2.0],
        "ok": [True, None, False],
        "day": [date(2026, 1, 31), date(1, 1, 1), None],
        "at": [datetime(2026, 1, 31, 8, 30, 0, 250), datetime(9999, 12, 31), datetime(1, 1, 1)],
        "list": [[1, None], [], None],
        "point": pa.array([{"x": 1, "tags": ["a"]}, None, {"x": None, "tags": None}], POINT),
    }
)
FLAT = ["id", "town", "price", "ratio", "ok", "day", "at"]

pq.write_table(TABLE, "pyarrow.parquet")
pq.write_table(TABLE, "pages-v2.parquet", data_page_version="2.0", compression="zstd")
pq.write_table(TABLE, "plain.parquet", use_dictionary=False, compression="gzip", row_group_size=1)
pq.write_table(TABLE, "checked.parquet", write_page_checksum=True, write_page_index=True)
pq.write_table(TABLE, "lz4.parquet", compression="lz4", write_statistics=False)
pq.write_table(TABLE, "brotli.parquet", compression="brotli", version="1.0")
pq.write_table(
    TABLE,
    "deltas.parquet",
    use_dictionary=False,
    column_encoding={
        "id": "DELTA_BINARY_PACKED",
        "town": "DELTA_BYTE_ARRAY",
        "ratio": "BYTE_STREAM_SPLIT",
        "at": "DELTA_BINARY_PACKED",
    },
)
SPARK = {"flavor": "spark", "store_schema": False, "store_decimal_as_integer": True}
pq.write_table(TABLE, "spark.parquet", use_compliant_nested_type=False, **SPARK)
assert pq.read_metadata("spark.parquet").schema.column(FLAT.index("at")).physical_type == "INT96"

pq.write_table(
    TABLE.set_column(1, "town", TABLE["town"].dictionary_encode()),
    "dictionary.parquet",
    row_group_size=2,
)
with pq.ParquetWriter("empty-groups.parquet", TABLE.schema) as writer:
    for start, rows in [(0, 0), (0, 2), (2, 0), (2, 0), (2, 1), (3, 0)]:
        writer.write_table(TABLE.slice(start, rows))
assert pq.read_metadata("empty-groups.parquet").num_row_groups == 6
pq.write_table(TABLE.slice(0, 0), "no-rows.parquet")

FRAME = polars.DataFrame(TABLE)
FRAME.write_parquet("polars.parquet")
for name, kind in [("categorical", polars.Categorical), ("enum", polars.Enum(["Bonn", "Köln"]))]:
    FRAME.with_columns(polars.col("town").cast(kind)).write_parquet(f"polars-{name}.parquet")

# Dictionaries that fill up within a row group, so that later pages are plain.
MANY = pa.table(
    {"n": range(30_000), "text": [f"text {n}" if n % 9 else None for n in range(30_000)]}
)
pq.write_table(MANY, "overflow.parquet", dictionary_pagesize_limit=4096, data_page_size=2048)

pq.write_table(
    pa.table(
        {
            "map": pa.array([[("a", 1), ("b", None)]], pa.map_(pa.string(), pa.int8())),
            "pair": pa.array([[1.5, 2]], pa.list_(pa.float32(), 2)),
            "large": pa.array([[["x"], []]], pa.large_list(pa.list_(pa.large_string()))),
            "coded": pa.array([["x", "x"]], pa.list_(pa.dictionary(pa.int32(), pa.string()))),
            "unsigned": pa.array([2**64 - 1], pa.uint64()),
            "zoned": pa.array(
                [datetime(2026, 1, 31, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo")
            ),
            "nothing": [None],
        }
    ),
    "odd.parquet",
)

SALES = pa.table({"n": [1, 2, 3], "year": [2025, 2026, 2026], "town": ["a/b c", None, "Köln"]})
pq.write_to_dataset(SALES, "by-pyarrow", partition_cols=["year", "town"])
polars.DataFrame(SALES).write_parquet("by-polars", partition_by=["year", "town"])
part = "part-00000-{i}.c000.snappy.parquet"
pq.write_to_dataset(SALES, "by-spark", ["year", "town"], basename_template=part)
for marker in ["_SUCCESS", "._SUCCESS.crc", "_metadata", "year=2025/_committed_1"]:
    Path("by-spark", marker).touch()
