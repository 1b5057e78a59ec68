"""The parts that a run can name. Adding one takes a file, and a line here.

Each entry is "module:function", and its module is imported on first use, so that `--help` and the
environment workers start without JAX. CONTRIBUTING.md has an example of each kind.
"""

import pkgutil
from collections.abc import Mapping
from typing import Any

# (Config, EnvSpec, Compute) -> Agent. `--agent` chooses one.
AGENTS = {
    "ifactor": "ifactor_jax.agents.ifactor:make",
    "dreamer": "ifactor_jax.agents.dreamer:make",
    "denoised_mdp": "ifactor_jax.agents.denoised_mdp:make",
    "tia": "ifactor_jax.agents.tia:make",
    "curl": "ifactor_jax.agents.model_free.curl:make",
    "dbc": "ifactor_jax.agents.model_free.dbc:make",
    "pisac": "ifactor_jax.agents.model_free.pisac:make",
}

# The same, for a suite that always trains one agent and has no `--agent`.
SUITE_AGENTS = {
    "sac": "ifactor_jax.agents.sac:make",
}

# ModelSpec -> ObservationModel, for images. `--model.decoder` chooses one.
OBSERVATION_MODELS = {
    "joint": "ifactor_jax.models.observation.image:make_joint",
    "additive": "ifactor_jax.models.observation.image:make_additive",
    "masked": "ifactor_jax.models.observation.masked:make",
}

# WorldModel -> Regulariser, or None where the settings turn it off. Every world model asks each.
REGULARISERS = {
    "open_loop": "ifactor_jax.models.regularisers.open_loop:make",
}

# (Config, scoring) -> MakeEnv or DeviceEnv. The key is a run's `suite`, and its `ifactor` command.
ENVIRONMENTS = {
    "dmc": "ifactor_jax.envs.control_suite:make",
    "cartpole": "ifactor_jax.envs.device.cartpole:make",
    "robodesk": "ifactor_jax.envs.host.robodesk:make",
    "gym": "ifactor_jax.envs.users:make",
    "offline": "ifactor_jax.envs.sources:no_environment",
    "sac": "ifactor_jax.launch.frozen_features:make",
}

# () -> Format. A dataset is read by the first that matches its path.
FORMATS = {
    "replay": "ifactor_jax.data.formats.replay:ReplayFormat",
    "lerobot": "ifactor_jax.data.formats.lerobot:LeRobotFormat",
    "minari": "ifactor_jax.data.formats.minari:MinariFormat",
    "robomimic": "ifactor_jax.data.formats.robomimic:RobomimicFormat",
    "d4rl": "ifactor_jax.data.formats.d4rl:D4RLFormat",
    "csv": "ifactor_jax.data.formats.csv:CSVFormat",
    "parquet": "ifactor_jax.data.formats.parquet:ParquetFormat",
    "dreamer_v3": "ifactor_jax.data.formats.dreamer_v3:DreamerV3Format",
    "vd4rl": "ifactor_jax.data.formats.vd4rl:VD4RLFormat",
    "drq_v2": "ifactor_jax.data.formats.drq_v2:DrQv2Format",
    "npz": "ifactor_jax.data.formats.npz:NpzFormat",
}

# (Config, the run folder's path) -> Logger. The key is also its library and its extra.
LOGGERS = {
    "wandb": "ifactor_jax.loggers.wandb:WandbLogger",
    "mlflow": "ifactor_jax.loggers.mlflow:MlflowLogger",
}


def load(table: Mapping[str, str], name: str) -> Any:
    """Imports the entry `name` of one of the tables above."""
    return pkgutil.resolve_name(table[name])
