"""Install the project as users do, into fresh environments, and run it from another folder.

Each case installs a built wheel or this repository's HEAD by its git URL, with the newest versions
or with the floors of pyproject.toml. It then trains briefly and runs the Flax examples. This takes
too long for CI: run it with `./run python .ci/installs.py` before a release.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ("optax_loop.py", "nnx_bridge.py")
TRAIN = ("dmc", "--task=cheetah_run", "--preset=debug", "--env.workers=1", "--eval.every=1200")
SHOWN = ("jax", "flax", "orbax-checkpoint", "mujoco", "numpy")


class Case(NamedTuple):
    """One fresh environment."""

    python: str
    source: str  # wheel or git
    versions: str  # newest or floors


# Several floors have no wheels for Python 3.13.
CASES = (
    Case("3.11", "wheel", "floors"),
    Case("3.11", "git", "newest"),
    Case("3.12", "git", "floors"),
    Case("3.12", "wheel", "newest"),
    Case("3.13", "wheel", "newest"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases with all of these, as 3.12 git")
    words = set(parser.parse_args().words)
    if not (cases := [case for case in CASES if words <= set(case)]):
        parser.error(f"No case has {' and '.join(words)}.")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        wheel = build_wheel(Path(scratch))
        for case in cases:
            try:
                print(*case, "works, with", attempt(case, wheel), flush=True)
            except subprocess.CalledProcessError as error:
                failed = True
                print(*case, "FAILS in", *error.cmd, f"\n{error.output[-3000:]}", flush=True)
    sys.exit(failed)


def build_wheel(scratch: Path) -> Path:
    """From a clone, so that no untracked file can help."""
    run("git", "clone", "--quiet", ROOT, scratch / "clone")
    run(find_uv(), "build", "--wheel", "--out-dir", scratch, scratch / "clone")
    return next(scratch.glob("*.whl"))


def attempt(case: Case, wheel: Path) -> str:
    """Returns the versions of the main packages."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        run(find_uv(), "venv", "--seed", "--no-project", "--python", case.python, home / "venv")
        python = home / "venv/bin/python"
        install = (python, "-m", "pip", "install", "--quiet", "--no-compile")
        pins = floors() if case.versions == "floors" else []
        run(*install, wheel if case.source == "wheel" else f"git+{ROOT.as_uri()}", *pins)
        if case.python == "3.13":  # as the README says
            run(*install, "--no-deps", "dm-control")
        run(home / "venv/bin/ifactor", *TRAIN, folder=home)
        for name in EXAMPLES:
            run(python, shutil.copy(ROOT / "examples" / name, home), folder=home)
        listed = run(python, "-m", "pip", "freeze").replace("_", "-").split()
    return ", ".join(x.replace("==", " ") for x in listed if x.partition("==")[0] in SHOWN)


def floors() -> list[str]:
    """Each dependency at the lowest version that it allows."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [re.sub(r">=([^,;]+)[^;]*", r"==\1", x) for x in project["dependencies"] if ">=" in x]


def find_uv() -> str | Path:
    """`./run` has installed one, if the machine had none."""
    return shutil.which("uv") or ROOT / ".tools/bin/uv"


def run(*command: str | Path, folder: Path | None = None) -> str:
    """The command's output. It sees neither this checkout nor the user's cache of programs."""
    variables = {k: x for k, x in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    variables |= {"XDG_CACHE_HOME": str(folder)} if folder else {}
    return subprocess.check_output(
        command, cwd=folder, env=variables, stderr=subprocess.STDOUT, text=True
    )


if __name__ == "__main__":
    main()
