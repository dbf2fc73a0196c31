"""Random graphs of transforms give DuckDB's rows, whether they are rewritten or run as drawn."""

import pytest
from random_pipelines import Generator, check


@pytest.mark.parametrize("seed", range(1, 26))
def test_a_random_pipeline_agrees_with_duckdb(tenon, tmp_path, seed):
    assert check(tenon, Generator(seed, tmp_path), tmp_path) is None
