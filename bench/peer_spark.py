"""peer_spark.py WORKLOAD DATA OUT THREADS: runs a workload in Spark's local mode.

Leaves the time that it took, without start-up, in a file called `seconds`.
"""

import os
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession
from workloads import ALL, query


def main(name: str, data: str, out: str, threads: str) -> None:
    os.environ |= {"JAVA_HOME": f"{sys.prefix}/lib/jvm", "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": "8",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master(f"local[{threads}]").config(map=settings).getOrCreate()
    spark.range(1000).selectExpr("sum(id)").collect()

    start = time.perf_counter()
    work = ALL[name]
    sql = query(work, Path(data))
    tables = []
    for file, view in ((work.left, "left_rows"), (work.right, "right_rows")):
        path = Path(data, file)
        if path.suffix == ".csv":
            # Inferring the types would cost it a pass over the file.
            schema = spark.read.parquet(str(path.with_suffix(".parquet"))).schema
            tables.append(spark.read.csv(str(path), schema=schema, header=True))
        else:
            tables.append(spark.read.parquet(str(path)))
        tables[-1].createTempView(view)
        sql = sql.replace(f"'{path}'", view)
    if work.rows_to:
        left, right = tables[0].columns, tables[1].columns
        added = (f"r.{column} AS r_{column}" for column in right if column != work.key)
        sql = sql.replace("*", ", ".join([*(f"l.{column}" for column in left), *added]))
    spark.sql(sql).write.save(out, work.rows_to or "csv", "overwrite", header=True)
    Path("seconds").write_text(str(time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
