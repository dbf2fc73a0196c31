"""Each example prints its expected.csv, after any setup.yaml. One that needs a server has none."""

import shutil
import subprocess
from pathlib import Path

import pytest
from case_files import MODES, TIMEOUT_SECONDS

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
