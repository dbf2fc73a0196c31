"""clang-tidy finds in a group of files what it finds in each alone."""

import re

import pytest
import tidy
from tidy_groups import Unit, groups_of

LIBRARY = "#pragma once\nnamespace library {\nint Count();\n}\n"

PLANTED = {
    "modernize-use-nullptr": "int* Nothing() { return 0; }\n",
    "bugprone-reserved-identifier": "int __reserved;\n",
    "bugprone-macro-parentheses": "#define TWICE(x) x * 2\n",
    # It looks only at the main file, and the other files call Count.
    "misc-unused-using-decls": "using library::Count;\n",
}


def units_in(folder, *texts):
    (folder / "library.h").write_text(LIBRARY)
    units = []
    for number, text in enumerate(texts):
        source = folder / f"{number}.cc"
        source.write_text(f'#include "library.h"\n{text}')
        units.append(Unit(source, source.read_text(), f"clang++ -std=c++20 -I{folder}"))
    return units


def private(text):
    return f"namespace {{\n{text}\n}}  // namespace\n"


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("check", PLANTED)
def test_a_planted_finding_fails_its_own_file(check, place, tmp_path, capfd):
    texts = [f"int Clean{number}() {{ return library::Count(); }}\n" for number in range(3)]
    texts[place] = PLANTED[check]
    units = units_in(tmp_path, *texts)
    [group] = groups_of(units)
    assert set(units) - set(tidy.passing(tmp_path, group)) == {units[place]}
    found = re.findall(r"^(\S+):(\d+):\d+: error: .*\[([\w-]+)", capfd.readouterr().out, re.M)
    assert set(found) == {(str(units[place].source), "2", check)}


def test_no_file_follows_one_whose_private_name_it_uses(tmp_path):
    texts = [private("int Size(int) { return 1; }"), private("int Size(long) { return 2; }"), ""]
    first, second, third = units_in(tmp_path, *texts)
    assert groups_of([first, second, third]) == [[first, third], [second]]


def test_a_clash_that_was_overlooked_fails_no_file(tmp_path):
    units = units_in(tmp_path, "static int size;\n", "static int size;\n")
    assert groups_of(units) == [units]
    assert "redefinition" in tidy.findings_together(tmp_path, units)
    assert tidy.passing(tmp_path, units) == units
