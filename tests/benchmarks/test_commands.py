import json
import subprocess
import sys

WITHOUT_SIMULATOR = """
import sys
sys.modules.update(mujoco=None, dm_control=None, tensorboardX=None, orbax=None)

import ifactor_jax.nets
from ifactor_jax.benchmarks import train_step
from jax._src import xla_bridge

assert not xla_bridge.backends_are_initialized()
train_step.main(["--preset=debug", "--repeats=2", "--json=rows.json"])
"""


def test_imports_start_no_backend_and_the_benchmark_needs_no_simulator(tmp_path):
    subprocess.run([sys.executable, "-c", WITHOUT_SIMULATOR], cwd=tmp_path, check=True)
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert (row["name"], row["preset"], row["scan_length"]) == ("ifactor_jax", "debug", 4)
    assert 0 < row["spread"][0] <= row["updates_per_second"] <= row["spread"][1]
