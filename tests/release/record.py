"""Stores what a release promises. Run it once, on that release, and never for the same folder.

Add its runs to `stored_runs.RUNS`, and then: PYTHONPATH=tests ./run python -m release.record X_Y
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from . import stored_runs

_NOT_KEPT = ("events.*", ".lock", "analysis", "*.png")


def write(path, table):
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in table.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def keep(run, folder):
    """Copies a run, without the absolute paths that its files mention."""
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns(*_NOT_KEPT))
    config = folder / "config.json"
    text = config.read_text()
    config.write_text(text.replace(f"{folder.parent}/", "").replace(f"{run.parent}/", ""))
    for path in folder.rglob("commit_success.txt"):  # Orbax names the folder that it wrote to
        path.write_text(re.sub(r"/\S*/", "", path.read_text()))


def record_data(folder):
    generator = np.random.default_rng(0)
    action = generator.uniform(-2, 2, (6, 8, 2))
    position = action.cumsum(1)
    arrays = {"observation": 5 * position + 100, "action": action, "reward": position[..., 0]}
    np.savez(folder / "episodes.npz", **arrays)
    scenes, before = generator.normal(size=(6, 4)), np.arange(12) // 2
    after = (before + np.tile([1, -1], 6)) % 6
    arrays = {"observation": scenes[before], "next_observation": scenes[after]}
    np.savez(folder / "transitions.npz", action=np.arange(12) % 2, **arrays)


def record_runs(release, scratch):
    import ifactor_jax

    folder, resumed = stored_runs.recorded(release), {}
    for name in stored_runs.RUNS[release]:
        stored_runs.train(release, name, scratch / name)
        keep(scratch / name, folder / name)
        stored_runs.train(release, name, scratch / name, resume=True)
        resumed[name] = stored_runs.logged(scratch / name)
    write(folder / "resumed.json", resumed)
    flags = (f"--data={folder}/transitions.npz", f"--logdir={scratch}/groups", "--restarts=1")
    stored_runs.command("groups", *flags, "--steps=500")
    keep(scratch / "groups", folder / "groups")
    model = ifactor_jax.load_group_model(folder / "groups")
    codes = model.encode(np.load(folder / "transitions.npz")["observation"])
    outputs = {"codes": codes.tolist(), "after": model.decode(model.act(codes, 0)).tolist()}
    write(folder / "groups.json", outputs)


def main(release):
    from . import pins  # workers import this file too, and have no use for JAX

    folder = stored_runs.recorded(release)
    folder.mkdir()
    write(folder / "states.json", {name: pins.state_layout(name) for name in pins.STATES})
    write(folder / "presets.json", pins.presets())
    write(folder / "flags.json", pins.flags())
    write(folder / "public_names.json", pins.public_names())
    record_data(folder)
    with tempfile.TemporaryDirectory() as scratch:
        record_runs(release, Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1])
