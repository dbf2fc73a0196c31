"""peer_polars.py WORKLOAD DATA OUT THREADS ENGINE: runs a workload in Polars."""

import os
import sys

from workloads import ALL, DIFF_COLUMNS


def main(name: str, data: str, out: str, threads: str, engine: str) -> None:
    os.environ["POLARS_MAX_THREADS"] = threads
    import polars as pl  # It reads that variable as it loads.

    work = ALL[name]
    scan = pl.scan_csv if work.left.endswith(".csv") else pl.scan_parquet
    left, right = scan(f"{data}/{work.left}"), scan(f"{data}/{work.right}")
    rows = left.join(right, on=work.key, how="full" if work.kind == "diff" else work.kind)
    if work.kind == "diff":
        differs = pl.any_horizontal(
            pl.col(c).ne_missing(pl.col(f"{c}_right")) for c in DIFF_COLUMNS
        )
        flag = (
            pl.when(pl.col(work.key).is_null()).then(pl.lit("new"))
            .when(pl.col(f"{work.key}_right").is_null()).then(pl.lit("deleted"))
            .when(differs).then(pl.lit("changed"))
            .otherwise(pl.lit("identical"))
        )  # fmt: skip
        rows = rows.group_by(flag=flag).agg(n=pl.len())
    elif not work.rows_to:
        rows = rows.select(n=pl.len(), s1=pl.col("v1").sum(), s2=pl.col("v2").sum())
    if work.rows_to == "parquet":
        rows.sink_parquet(out, compression="snappy", maintain_order=False, engine=engine)
    else:
        rows.sink_csv(out, maintain_order=False, engine=engine)


if __name__ == "__main__":
    main(*sys.argv[1:])
