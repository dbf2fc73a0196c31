"""Commands that run a program under bubblewrap, where it sees less than the tests do."""

from collections.abc import Mapping
from pathlib import Path

from servers import ENV

ROOT = Path(__file__).resolve().parents[2]
OPERATIONS = ENV / "envs/operations/bin"
PACKAGING = ENV / "envs/packaging/bin"
BWRAP = [str(OPERATIONS / "bwrap"), "--die-with-parent"]


def only(env: Mapping[str, str]) -> list[str]:
    settings = {"AWS_EC2_METADATA_DISABLED": "true", **env}
    return ["--clearenv", *(word for pair in settings.items() for word in ("--setenv", *pair))]


def without_checkout(env: Mapping[str, str] = {}, hidden: tuple[Path, ...] = ()) -> list[str]:
    """This machine, with empty folders where the checkout and the build environment were."""
    masks = [word for path in (ENV.resolve(), ROOT, *hidden) for word in ("--tmpfs", str(path))]
    return [*BWRAP, "--dev-bind", "/", "/", *masks, *only({"PATH": "/usr/bin:/bin", **env})]


def in_image(
    root: Path, user: int, env: Mapping[str, str], mounts: Mapping[str, Path], *, network: bool
) -> list[str]:
    """Only an image's files, read-only, and `mounts`. The program is process 1, with no rights."""
    command = [*BWRAP, "--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]
    command += ["--uid", str(user), "--gid", str(user), *(["--share-net"] if network else [])]
    for path in [*root.glob("*"), *root.glob("etc/*")]:
        if path != root / "etc":  # Files are mounted in it.
            command += ["--ro-bind", str(path), f"/{path.relative_to(root)}"]
    for place, path in mounts.items():
        command += ["--bind", str(path), place]
    return [*command, "--proc", "/proc", "--dev", "/dev", "--remount-ro", "/", *only(env)]
