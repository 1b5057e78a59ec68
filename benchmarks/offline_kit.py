"""Download the locked wheels that a machine with its own JAX and no network lacks.

Copy the checkout and the kit there, and give the kit to `benchmarks.device_check --kit`, or to
`pip install --no-index --no-deps KIT/*.whl`. It has every Control Suite task but the dog's.
"""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.errors import InputError, RunError

_ROOT = Path(__file__).resolve().parents[1]
_NOT_NEEDED = ("jax", "jaxlib", "mujoco-studio")  # the last is MuJoCo's viewer
# Two thirds of the kit would be meshes of bodies that we do not use, and of the suite's dog.
_MESHES = re.compile(r"dm_control/(locomotion|suite/dog_assets|mujoco/testing)/|.*mjx/test_data/")
_GLIBC_MINORS = range(5, 29)  # pip matches a wheel's tag exactly; 2.28 is that of RHEL 8


def main(argv: Argv = None) -> None:
    parser = Parser("offline_kit", __doc__)
    parser.add_argument("--out", type=Path, default=Path("kit"), help="a new folder [kit]")
    parser.add_argument(
        "--have", type=Path, metavar="FILE", help="that machine's `pip freeze` or `pip list`"
    )
    parser.add_argument("--python", default="3.12", metavar="X.Y", help="its version [3.12]")
    parser.add_argument("--machine", default="x86_64", help="its `uname -m` [x86_64]")
    flags = parser.parse(argv)
    if not re.fullmatch(r"3\.\d+", flags.python):
        raise InputError(f"--python must be a version such as 3.12, not {flags.python!r}.")
    if any(flags.out.glob("*.whl")):
        raise InputError(f"{flags.out} holds wheels already. Delete them, or give another --out.")
    try:
        have = package_names(flags.have.read_text("utf-8-sig")) if flags.have else []
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read --have: {error}") from error

    pruned = [f"--prune={name}" for name in (*_NOT_NEEDED, *have)]
    export = "export --frozen --no-dev --extra=mjx --no-emit-project --no-hashes --no-annotate"
    locked = _uv(*export.split(), f"--project={_ROOT}", *pruned)
    tags = ["1", "2010", "2014", *(f"_2_{minor}" for minor in _GLIBC_MINORS)]
    _uv(
        *("tool", "run", "pip", "download", "--no-deps", "--only-binary=:all:"),
        *(f"--platform=manylinux{tag}_{flags.machine}" for tag in tags),
        *(f"--python-version={flags.python}", f"--dest={flags.out}"),
        *requirements(locked, flags.python),
    )
    sizes = [drop_meshes(wheel) for wheel in sorted(flags.out.glob("*.whl"))]
    print(f"{flags.out} has {len(sizes)} wheels, of {sum(sizes) / 2**20:.0f} MiB.")


def drop_meshes(wheel: Path) -> int:
    """Rewrites a wheel without them, and returns its size in bytes."""
    with zipfile.ZipFile(wheel) as whole:
        kept = [(x, whole.read(x)) for x in whole.infolist() if not _MESHES.match(x.filename)]
    with zipfile.ZipFile(wheel, "w") as smaller:
        for entry, contents in kept:
            smaller.writestr(entry, contents)
    return wheel.stat().st_size


def package_names(listing: str) -> list[str]:
    """The name that starts each line."""
    return re.findall(r"(?m)^[A-Za-z0-9][\w.-]*", listing)


def requirements(exported: str, python: str) -> list[str]:
    """Those for Linux and that Python. pip would choose by the Python that it runs in."""
    from packaging.requirements import Requirement

    target = {"python_version": python, "python_full_version": f"{python}.0"}
    target |= {"sys_platform": "linux", "platform_system": "Linux"}
    listed = [Requirement(line) for line in exported.splitlines() if not line.startswith("#")]
    return [f"{x.name}{x.specifier}" for x in listed if not x.marker or x.marker.evaluate(target)]


def _uv(*arguments: str) -> str:
    uv = shutil.which("uv", path=f"{_ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    if not uv or not (_ROOT / "uv.lock").exists():
        raise InputError("Build the kit in a checkout: ./run python -m benchmarks.offline_kit")
    done = subprocess.run([uv, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"uv {' '.join(arguments[:4])} failed:\n{done.stderr}")
    return done.stdout


if __name__ == "__main__":
    run_command(main)
