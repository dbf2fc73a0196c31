"""Each example prints its expected.csv, after any setup.yaml. One that needs a server has none."""

import shutil
import subprocess
from pathlib import Path

import pytest
from case_files import MODES, TIMEOUT_SECONDS
from servers import Database

EXAMPLES = sorted(path.parent for path in Path(__file__).parents[1].glob("examples/*/expected.csv"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example: Path, mode: str, tenon: Path, tmp_path: Path) -> None:
    copy = shutil.copytree(example, tmp_path / example.name)
    for pipeline in [*copy.glob("setup.yaml"), copy / "pipeline.yaml"]:
        done = subprocess.run(
            [tenon, "run", pipeline, *MODES[mode]],
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert done.returncode == 0, done.stderr
    assert done.stdout == (example / "expected.csv").read_text(encoding="utf-8")


def test_three_nights_of_the_star_schema(tenon: Path, tmp_path: Path) -> None:
    copy = shutil.copytree(Path(__file__).parents[1] / "examples/star-schema", tmp_path / "star")
    for night in "123":
        for pipeline in ["setup.yaml", "pipeline.yaml", "pipeline.yaml"]:
            subprocess.run([tenon, "run", copy / pipeline, "-p", f"night={night}"], check=True)
    warehouse = Database(f"sqlite:{copy / 'warehouse.sqlite'}")
    columns = "customer_key, customer, city, email, is_current, is_inferred"
    assert warehouse.sql(f"select {columns} from dim_customer where customer_key > 0") == [
        "1,C1,Oslo,c1@example.org,0,0",
        "2,C2,Rome,c2@example.com,0,0",
        "3,C3,Lyon,c3@example.com,1,0",
        "4,C1,Bergen,c1@example.org,1,0",
        "5,C2,Rome,c2@example.com,1,0",
    ]
    facts = warehouse.sql("select order_no, customer_key from fact_order")
    assert facts == ["1,1", "2,2", "3,3", "5,1", "6,4", "7,0", "8,3"]
    assert warehouse.sql("select order_no from rejected_order") == ["4"]


@pytest.mark.parametrize("mode", ["local", "partitioned"])
@pytest.mark.parametrize("workflow", ["hop/main.hwf", "kettle/main.kjb"])
def test_the_hop_warehouse(workflow: str, mode: str, tenon: Path, tmp_path: Path) -> None:
    copy = shutil.copytree(Path(__file__).parents[1] / "examples/hop-warehouse", tmp_path / "dw")
    subprocess.run([tenon, "check", copy], check=True)
    for _ in range(2):
        subprocess.run([tenon, "run", copy / workflow, *MODES[mode]], check=True)
        assert (copy / "revenue.csv").read_text() == (copy / "expected-revenue.csv").read_text()
    warehouse = Database(f"sqlite:{copy / 'warehouse.sqlite'}")
    tables = ["dim_date", "dim_customer", "dim_product", "dim_store", "fact_sales"]
    counts = ", ".join(f"(select count(*) from {table})" for table in tables)
    assert warehouse.sql(f"select {counts}") == ["365,4,2,2,5"]
