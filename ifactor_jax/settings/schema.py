"""The settings of training. The defaults are the `small` preset of the Control Suite.

An env step is one control step of the simulator, and counts sum over environments. An agent
step is `env.repeat` env steps.
"""

import dataclasses
import math
import re

from ..errors import InputError
from . import agents
from .environments import CartpoleConfig, EnvConfig, GymConfig, OfflineConfig, SACConfig
from .fields import parse, setting, show, walk
from .learning import MIConfig, ModelConfig, NetConfig, PolicyConfig, TIAConfig

PRESET_NAMES = ("small", "large", "paper", "debug")
SUITES = ("dmc", "cartpole", "robodesk", "gym", "offline", "sac")
AGENTS = ("ifactor", "dreamer", "denoised_mdp", "tia")
MOST_SEED = 2**32 - 1


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    batch: int = setting(16, "windows per update", least=1)
    length: int = setting(16, "agent steps per window", least=2)
    prefill: int = setting(2000, "env steps of uniform actions before the first update", least=0)
    recordings: str = setting(
        "",
        "episodes that the replay starts with: .npz files, or a run folder",
        short=True,
        path=True,
    )
    init_from: str = setting("", "a run whose weights this one starts from", short=True, path=True)
    round_steps: int = setting(200, "env steps per round", least=1)
    round_updates: int = setting(20, "updates after the prefill and after each round", least=1)
    scan_length: int = setting(
        0, "most updates per compiled call; 0 for a few seconds' worth", least=0, may_change=True
    )
    clip: float = setting(100.0, "limit on each optimiser's gradient norm", above=0)
    replay_steps: int = setting(
        1_000_000, "env steps that the replay keeps at most", least=1, may_change=True
    )
    salvage: bool = setting(
        False, "resume without a damaged replay file and all older ones", may_change=True
    )
    max_skips: int = setting(
        20,
        "non-finite updates in a row, at the end of a scan, that stop the run",
        least=1,
        may_change=True,
    )
    precision: str = setting(
        "auto",
        "of matrix products; auto takes bfloat16 where it is faster",
        choices=("auto", "float32", "bfloat16"),
        may_change=True,
    )
    overlap: str = setting(
        "auto",
        "collect while learning, with a policy up to one round old; auto does on an accelerator",
        choices=("auto", "on", "off"),
        may_change=True,
    )
    replay: str = setting(
        "auto",
        "where the replay is kept; auto takes the device if it fits there",
        choices=("auto", "device", "host"),
        may_change=True,
    )
    devices: int = setting(
        1, "devices of each host that share a batch; 0 for all", least=0, may_change=True
    )


@dataclasses.dataclass(frozen=True)
class OutputConfig:
    log_every: int = setting(1000, "env steps between logged losses", least=1, may_change=True)
    save_every: int = setting(10_000, "env steps between checkpoints", least=1, may_change=True)
    keep: int = setting(2, "checkpoints to keep; 0 for all", least=0, may_change=True, short=True)


@dataclasses.dataclass(frozen=True)
class EvalConfig:
    every: int = setting(10_000, "env steps between evaluations", least=1, may_change=True)
    episodes: int = setting(10, "episodes per evaluation", least=1, may_change=True)
    seed: int = setting(1841, "seed of those episodes", least=0, most=MOST_SEED, may_change=True)
    max_steps: int = setting(
        10_000,
        "agent steps at which an episode is cut, if env.episode_steps is 0",
        least=1,
        may_change=True,
    )
    footage: str = setting(
        "held_out",
        "the clips that evaluation and analysis play",
        choices=("held_out", "training"),
        may_change=True,
        short=True,
    )


@dataclasses.dataclass(frozen=True)
class Config:
    suite: str = setting("dmc", "the command that trains the run", choices=SUITES)
    task: str = setting(
        "", "a Control Suite domain_task; for gym an ID, module:ID or module:function"
    )
    preset: str = setting("small", "the preset these settings start from", choices=PRESET_NAMES)
    agent: str = setting("ifactor", "the world model", choices=AGENTS)
    steps: int = setting(
        100_000,
        "budget in env steps, summed over environments",
        least=1,
        most=10**9,
        may_change=True,
    )
    envs: int = setting(4, "parallel environments", least=1, most=4096)
    seed: int = setting(0, "seed of weights, episodes and batches", least=0, most=MOST_SEED)
    env: EnvConfig = EnvConfig()
    cartpole: CartpoleConfig = CartpoleConfig()
    gym: GymConfig = GymConfig()
    offline: OfflineConfig = OfflineConfig()
    sac: SACConfig = SACConfig()
    net: NetConfig = NetConfig()
    model: ModelConfig = ModelConfig()
    mi: MIConfig = MIConfig()
    tia: TIAConfig = TIAConfig()
    policy: PolicyConfig = PolicyConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    output: OutputConfig = OutputConfig()

    def __post_init__(self) -> None:
        for item in walk(self):
            parse(item, item.value)
        self._check_blocks()
        self._check_images()
        states = self.train.batch * self.train.length
        if self.policy.starts > states:
            raise InputError(
                f"policy.starts is {self.policy.starts}, but a batch holds only {states} states "
                "(train.batch x train.length). Lower it, or set it to 0 for all."
            )
        if self.model.open_loop >= self.train.length:
            raise InputError(
                f"model.open_loop is {self.model.open_loop}, but must be below train.length, "
                f"{self.train.length}."
            )
        self._check_environment()
        if self.is_sac and not self.policy.slow_value:
            raise InputError("SAC needs a policy.slow_value above 0, for its target networks.")
        window = self.envs * self.env.repeat * self.train.length
        for name, steps in (("steps", self.steps), ("train.replay_steps", self.train.replay_steps)):
            if steps < window:
                raise InputError(
                    f"{name} is {steps}, too few for one training window in each environment: "
                    f"envs x env.repeat x train.length is {window} env steps."
                )

    @property
    def blocks(self) -> int:
        return agents.block_count(self.agent, self.model.factorization)

    @property
    def scene(self) -> str:
        """The task, with its distractor if it has one."""
        return self.task + ("" if self.env.distractor == "none" else f"-{self.env.distractor}")

    @property
    def default_folder(self) -> str:
        scene = re.sub(r"[^\w.-]+", "-", self.scene)
        return f"runs/{scene}/{self.run_name}"

    @property
    def method(self) -> str:
        """The agent, with its factorization if that is not the usual one."""
        if self.is_sac:
            blocks = "_".join(["blocks", *map(str, self.sac.blocks)])
            return f"sac_{blocks if self.sac.run else 'states'}"
        return self.agent + ("_xyz" if self.blocks == 3 else "")

    @property
    def run_name(self) -> str:
        method = "" if self.method == "ifactor" else f"{self.method}-"
        return f"{method}{self.preset}-seed{self.seed}"

    @property
    def is_sac(self) -> bool:
        return self.suite == "sac"

    @property
    def has_policy(self) -> bool:
        return self.suite != "offline"

    @property
    def updates_per_round(self) -> int:
        """Without a policy nothing is collected, and rounds end at every log and at the budget."""
        offline = math.gcd(self.offline.updates, self.offline.log_every)
        return self.train.round_updates if self.has_policy else offline

    def _check_environment(self) -> None:
        env = self.env
        if env.distractor != "none" and not env.recolour:
            raise InputError("A distractor needs env.recolour, which tells the background apart.")
        if env.videos and self.suite == "dmc" and env.distractor == "none":
            raise InputError("--videos needs a --distractor that plays them, such as video.")
        if self.suite == "cartpole" and env.repeat != 1:
            raise InputError(f"The cartpole's env.repeat must be 1, not {env.repeat}.")
        if not env.episode_steps and self.suite != "gym":
            raise InputError("env.episode_steps must be at least 1, except for a Gymnasium task.")
        if env.in_process and self.envs != 1:
            raise InputError(f"env.in_process has one environment, so envs cannot be {self.envs}.")

    def _check_blocks(self) -> None:
        model = self.model
        for name in ("h_sizes", "z_sizes", "betas"):
            if (count := len(getattr(model, name))) != self.blocks:
                raise InputError(
                    f"model.{name} needs a list of {self.blocks} numbers for {self.method}, one "
                    f"for each block, not {count}."
                )
        if model.factorization == "xyz" and self.agent != "denoised_mdp":
            raise InputError(f"model.factorization is for denoised_mdp, not {self.agent}.")
        fixed = {} if self.agent == "ifactor" else agents.image_settings(self.agent)
        for item in walk(model, "model."):
            if fixed.get(item.name, item.value) != item.value:
                raise InputError(f"{item.name} must be {show(fixed[item.name])} for {self.agent}.")

    def _check_images(self) -> None:
        if self.is_sac:
            return
        size, layers = self.env.image_size, len(self.model.channels)
        if self.model.images == "conv" and (size, layers) not in ((64, 4), (96, 5)):
            raise InputError(
                "model.images=conv needs env.image_size=64 and 4 entries in model.channels, "
                f"or 96 and 5, not {size} and {layers}."
            )
        if self.model.images == "conv" and self.model.decoder == "additive":
            raise InputError("model.decoder=additive needs model.images=patch.")
        if self.model.foreground and self.model.decoder != "joint":
            raise InputError(
                f"model.foreground has its own two decoders, so model.decoder={self.model.decoder} "
                "needs model.foreground=false."
            )
        if self.model.images == "patch" and len(self.model.patches) != layers:
            raise InputError(f"model.patches needs {layers} entries, as model.channels has.")
        stride = self.model.background_stride if self.model.foreground else 1
        if self.model.images == "conv" and stride > 1:
            raise InputError("model.images=conv needs model.background_stride=1.")
        if self.model.images == "patch" and size % (side := stride * math.prod(self.model.patches)):
            factors = "model.patches" + " and model.background_stride" * (stride > 1)
            raise InputError(
                f"env.image_size must be a multiple of {side}, the product of {factors}, "
                f"not {size}."
            )
