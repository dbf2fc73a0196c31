"""How the program finds its shared libraries."""

import subprocess


def test_no_library_is_loaded_from_the_working_directory(tenon, tmp_path):
    for name in ["libz.so.1", "libarrow.so.2500", "libm.so.6"]:
        (tmp_path / name).write_text("not a library")
    done = subprocess.run([tenon, "--version"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
