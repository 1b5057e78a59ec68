import configparser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def packages(folder):
    return {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob(f"{folder}/**/*.py")}


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found, mapped = packages("ifactor_jax"), packages("experiments") | packages("benchmarks")
    mapped = {f"ifactor_jax.{name}" for name in mapped}
    assert set(setup["options"]["packages"].split()) == found | mapped
