"""Gathers a built tenon and all that it needs from .env/ into files that run anywhere.

bundle.py folder BUILD OUT    makes OUT, with bin/, lib/ and share/
bundle.py package BUILD OUT   makes an archive of such a folder in OUT, and OUT/image, the root of
                              a container image
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENV = (ROOT / ".env").resolve()

# Where the image has tenon.
HOME = "/opt/tenon"
SYSTEM_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
USER = 10001

PLUGINS = ["lib/mariadb/plugin/*.so", "lib/sasl2/lib*.so"]
# The C++ library looks for time zones in ../share/zoneinfo, from where it lies itself.
ZONES = ["share/zoneinfo/tzdata.zi", "share/zoneinfo/leapseconds"]
CERTIFICATES = "ssl/cacert.pem"
# Packages whose code is compiled into the program, so that no file leads to them.
COMPILED_IN = {"cli11", "fast_float", "libboost-headers", "quickjs", "xxhash"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def needed_by(files: Iterable[Path]) -> set[Path]:
    """The libraries that the loader maps for these files, by the names that it asks for."""
    listing = output_of("env", f"LD_LIBRARY_PATH={ENV / 'lib'}", "ldd", *files)
    if missing := re.findall(r"(\S+) => not found", listing):
        sys.exit(f"cannot find {', '.join(missing)}; run scripts/setup")
    found = re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", listing, re.MULTILINE)
    return {in_env(Path(path)) or Path(path) for path in found}


def in_env(path: Path) -> Path | None:
    plain = path.parent.resolve() / path.name
    return plain if plain.is_relative_to(ENV) else None


def loaded_on_first_use(program: Path) -> set[Path]:
    """The program opens these by name, so their names are among its strings."""
    names = re.findall(rb"(lib[\w+-]+\.so[.\d]+)\0", program.read_bytes())
    return {path for name in names if (path := ENV / "lib" / name.decode()).exists()}


def relocated(library: bytes) -> bytes:
    """Rewrites the paths into .env/ that were written into a library when it was installed.

    Whoever could make that folder on another machine would otherwise choose OpenSSL's settings and
    tenon's plugins. Each such string is followed by the room for a prefix of 255 characters.
    """

    def move(string: re.Match[bytes]) -> bytes:
        moved = string[0].replace(bytes(ENV / CERTIFICATES), SYSTEM_CERTIFICATES.encode())
        moved = moved.replace(bytes(ENV), HOME.encode()).rstrip(b"\0")
        if len(moved) >= len(string[0]):
            sys.exit(f"a library has no room for the path {moved.decode()}")
        return moved.ljust(len(string[0]), b"\0")

    return re.sub(re.escape(bytes(ENV)) + rb"[^\0]*\0+", move, library)


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def copy_licences(files: set[Path], folder: Path) -> None:
    """Gives each package that has one of `files` a line in the index, and a folder of its texts."""
    owned = {str(path.resolve().relative_to(ENV)) for path in files}
    caf = ENV / "share/licenses/caf"
    if not caf.exists():
        sys.exit(f"CAF's licence is not in {caf}; put it there, or remove .env/ and retry")
    shutil.copytree(caf, folder / "caf")
    index = ["caf\t0.17\tDebian\tBSD-3-Clause"]
    for record in ENV.glob("conda-meta/*.json"):
        package = json.loads(record.read_text(encoding="utf-8"))
        name = package["name"]
        if name not in COMPILED_IN and owned.isdisjoint(package["files"]):
            continue
        index.append("\t".join(package[key] for key in ["name", "version", "build", "license"]))
        info = Path(package["extracted_package_dir"], "info")
        if not info.exists():
            sys.exit(f"the licence of {name} has left the package cache; remove .env/, and retry")
        if (info / "licenses").exists():
            shutil.copytree(info / "licenses", folder / name)
        for text in package["files"]:
            if text.startswith("share/licenses/"):
                write(folder / name / Path(text).name, (ENV / text).read_bytes())
    lines = ["package\tversion\tbuild\tlicence", *sorted(index), ""]
    write(folder / "index.tsv", "\n".join(lines).encode())


def make_folder(build: Path, folder: Path) -> set[Path]:
    """Gives the files of the C library, which are left to the system."""
    output_of("cmake", "--install", build, "--prefix", folder, "--strip")
    program = build / "bin/tenon"
    opened = loaded_on_first_use(program) | {path for glob in PLUGINS for path in ENV.glob(glob)}
    needed = opened | needed_by([program, *opened])
    libraries = {path for path in needed if in_env(path)}
    zones = {ENV / name for name in ZONES}
    for path in libraries | zones:
        write(folder / path.relative_to(ENV), relocated(path.read_bytes()))
    strip = output_of(ENV / "bin/g++", "-print-prog-name=strip").strip()
    output_of(strip, "--strip-unneeded", *(folder / path.relative_to(ENV) for path in libraries))
    write(folder / "share/tenon/cacert.pem", (ENV / CERTIFICATES).read_bytes())
    copy_licences(libraries | zones | {ENV / CERTIFICATES}, folder / "share/licenses")

    # An RPATH, unlike a RUNPATH, comes before the user's LD_LIBRARY_PATH.
    search = "$ORIGIN/../lib:$ORIGIN/../lib/mariadb"
    output_of("patchelf", "--force-rpath", "--set-rpath", search, folder / "bin/tenon")
    return needed - libraries


def make_image(build: Path, image: Path) -> Path:
    """Gives tenon's folder in the image."""
    home = image / HOME.lstrip("/")
    for path in make_folder(build, home):
        copy = image / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for name, content in {
        "usr/share/doc/libc6/copyright": Path("/usr/share/doc/libc6/copyright").read_bytes(),
        SYSTEM_CERTIFICATES.lstrip("/"): (ENV / CERTIFICATES).read_bytes(),
        "etc/passwd": f"tenon:x:{USER}:{USER}::/tmp:/sbin/nologin\n".encode(),
        "etc/group": f"tenon:x:{USER}:\n".encode(),
        "etc/nsswitch.conf": b"hosts: files dns\n",
    }.items():
        write(image / name, content)
    (image / "tmp").mkdir()
    (image / "tmp").chmod(0o1777)
    return home


def make_package(build: Path, out: Path) -> None:
    home = make_image(build, out / "image")
    name = output_of(home / "bin/tenon", "--version").strip().replace(" ", "-")
    archive = out / f"{name}-linux-{platform.machine()}.tar.zst"
    plain = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner"]
    rename = f"--transform=s/^{home.name}/{name}/"
    output_of("tar", "-caf", archive, *plain, rename, "-C", home.parent, home.name)
    print(archive)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["folder" | "package" as kind, build, out]:
            os.umask(0o022)
            (make_folder if kind == "folder" else make_package)(Path(build), Path(out).resolve())
        case _:
            sys.exit(__doc__)
