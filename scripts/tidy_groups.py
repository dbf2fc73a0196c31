"""Chooses the source files that clang-tidy may read as one, which spares it most of its work.

Put end to end, files mean what they mean apart if none uses a name that an earlier one adds to
what it sees. Where these patterns overlook a clash, the group fails to compile and is taken apart.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

MOST_FILES = 16

UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
# Whatever starts a line and gives a name: a type or an alias, or else a function or a variable.
DECLARATION = re.compile(
    r"^(?:(?:class|struct|enum class|enum|using|concept|namespace(?= \w+ =)) (\w+)\b(?!::|;)"
    r"|(?!template|namespace|class|struct)(?:[\w\[](?:<.*>|[^(=\n])*?[ *&])?(\w+)(?:[({[]| =|;))",
    re.M,
)
PLAIN_ENUM = re.compile(r"^enum (?!class)[^{;]*\{([^}]*)\}", re.M)
COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\\n])*"')
UNQUALIFIED_NAME = re.compile(r"(?<![\w.])(?<!->)(?<!::)\w+")
# These reach every later file, and an unused `using` would seem used there.
USING = re.compile(r"^using (namespace |enum )?[\w:]+;", re.M)


@dataclass(frozen=True)
class Unit:
    """A source file, and how it is compiled."""

    source: Path
    text: str
    command: str  # Without the source and the output.
    headers: frozenset[Path] = frozenset()  # The project's own.


def declared_in(text: str) -> frozenset[str]:
    constants = re.findall(r"\bk[A-Z]\w*", " ".join(PLAIN_ENUM.findall(text)))
    return frozenset(constants).union(kind or value for kind, value in DECLARATION.findall(text))


@cache
def names_of_header(header: Path) -> frozenset[str]:
    return declared_in(header.read_text(encoding="utf-8"))


@cache
def private_names(unit: Unit) -> frozenset[str]:
    unnamed = "\n".join(UNNAMED_NAMESPACE.findall(unit.text))
    return declared_in(unnamed) | (declared_in(unit.text) & {"main"})


@cache
def used_names(unit: Unit) -> frozenset[str]:
    return frozenset(UNQUALIFIED_NAME.findall(COMMENT_OR_STRING.sub("", unit.text)))


def names_new_to(other: Unit, unit: Unit) -> frozenset[str]:
    return private_names(unit).union(*map(names_of_header, unit.headers - other.headers))


@cache
def must_be_last(unit: Unit) -> bool:
    return bool(USING.search(unit.text))


@cache
def may_follow(earlier: Unit, later: Unit) -> bool:
    # One check follows every call from main(), and can take hours over the others' bodies.
    if must_be_last(earlier) or "main" in private_names(earlier) | private_names(later):
        return False
    added = names_new_to(later, earlier)
    return added.isdisjoint(used_names(later)) and added.isdisjoint(names_new_to(earlier, later))


def place_in(group: list[Unit], unit: Unit) -> int | None:
    if len(group) == MOST_FILES or group[0].command != unit.command:
        return None
    for place in range(len(group), -1, -1):
        before, after = group[:place], group[place:]
        if all(may_follow(u, unit) for u in before) and all(may_follow(unit, u) for u in after):
            return place
    return None


def groups_of(units: list[Unit]) -> list[list[Unit]]:
    """Every unit once, in the order in which a group is to be read. The largest come first."""
    groups: list[list[Unit]] = []
    for unit in sorted(units, key=lambda unit: (not must_be_last(unit), unit.source)):
        for group in groups:
            if (place := place_in(group, unit)) is not None:
                group.insert(place, unit)
                break
        else:
            groups.append([unit])
    return sorted(groups, key=len, reverse=True)
