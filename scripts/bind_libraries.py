"""Makes shared libraries call their own functions directly, as -Bsymbolic-functions would have.

bind_libraries.py LIBRARY...    rewrites these, and the libraries beside them that they need

Otherwise the loader seeks each such function by name through all of tenon's 170 libraries, at every
start. Data is still sought, since a variable must be one throughout the process.
"""

import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

# The start of a 64-bit little-endian ELF file, and its machine number for x86-64.
MAGIC, X86_64 = b"\x7fELF\x02\x01", 62
HEADER = struct.Struct("<6s12xH20xQ12xH")  # magic, machine, sections' offset, their count
SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, linked section
SYMBOL = struct.Struct("<4xBxHQ8x")  # kind, defining section, value
RELOCATION = struct.Struct("<QIIq")  # place, type, symbol, addend
SHT_RELA, STT_FUNC = 4, 2
R_64, R_GLOB_DAT, R_RELATIVE = 1, 6, 8

# Programs and sanitizers replace functions of these, such as operator new.
REPLACEABLE = ("libstdc++.", "libgcc_s.")


def bound(library: bytes) -> bytes:
    magic, machine, start, count = HEADER.unpack_from(library)
    if (magic, machine) != (MAGIC, X86_64):
        return library
    sections = list(SECTION.iter_unpack(library[start : start + count * SECTION.size]))
    result = bytearray(library)
    for kind, offset, size, link in sections:
        if kind != SHT_RELA:
            continue
        symbols = sections[link][1]
        for at in range(offset, offset + size, RELOCATION.size):
            place, how, symbol, addend = RELOCATION.unpack_from(library, at)
            if how not in (R_64, R_GLOB_DAT):
                continue
            info, defined, value = SYMBOL.unpack_from(library, symbols + symbol * SYMBOL.size)
            if defined and info & 0xF == STT_FUNC:
                RELOCATION.pack_into(result, at, place, R_RELATIVE, 0, value + addend)
    return bytes(result)


def with_neighbours(libraries: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *libraries], stdout=subprocess.PIPE, text=True, check=True)
    needed = {Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", listing.stdout)}
    folders = {path.parent for path in libraries}
    return {path for path in {*libraries, *needed} if path.parent in folders}


def rewrite(path: Path) -> None:
    old = path.read_bytes()
    if (new := bound(old)) != old:
        # A new file, since the old may be running, or be a hard link into the package cache.
        draft = path.with_name(f".{path.name}.new")
        draft.write_bytes(new)
        shutil.copymode(path, draft)
        draft.replace(path)


if __name__ == "__main__":
    for path in with_neighbours([Path(name).resolve() for name in sys.argv[1:]]):
        if not path.name.startswith(REPLACEABLE):
            rewrite(path)
