from ifactor_jax.storage import RunFolder
from ifactor_jax.storage.logs import Logs


def test_a_value_that_is_not_finite_is_left_out_of_its_row(tmp_path):
    folder = RunFolder(tmp_path)
    logs = Logs(folder, 0, 0)
    logs.scalars(1, {"loss": 2.5, "broken": float("nan")})
    logs.close()
    assert folder.metrics.read_text() == '{"env_steps": 1, "loss": 2.5}\n'
