import configparser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("ifactor_jax/**/*.py")}
    mapped = {"ifactor_jax.experiments", "ifactor_jax.benchmarks"}
    assert set(setup["options"]["packages"].split()) == found | mapped
