"""Every setting, its limits, and the presets. Nothing here imports JAX."""

from .environments import PAPER_DISTRACTORS, CartpoleConfig, EnvConfig, GymConfig
from .fields import (
    Setting,
    differences,
    flatten,
    override,
    parse_all,
    show,
    split_list,
    values_of,
    walk,
)
from .learning import MIConfig, ModelConfig, NetConfig, PolicyConfig
from .presets import checked, departures, preset
from .schema import MODEL_FREE, PRESET_NAMES, Config
from .studies import (
    GROUP_METHODS,
    GROUP_WORLDS,
    MAX_COORDINATES,
    AnalysisConfig,
    GroupsConfig,
    SyntheticConfig,
)
