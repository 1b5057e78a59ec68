"""The settings of training. The defaults are the `small` preset of the Control Suite.

An env step is one control step of the simulator, and counts sum over environments. An agent
step is `env.repeat` env steps.
"""

import dataclasses
import math

from ..errors import InputError
from .fields import parse, setting, walk

PRESET_NAMES = ("small", "large", "paper", "debug")
SUITES = ("dmc", "cartpole", "offline")
MOST_SEED = 2**32 - 1


@dataclasses.dataclass(frozen=True)
class EnvConfig:
    repeat: int = setting(4, "env steps per action", least=1)
    episode_steps: int = setting(1000, "env steps after which an episode is cut", least=1)
    image_size: int = setting(64, "side of the image in pixels", least=4, most=480)
    camera: int = setting(-1, "camera index; -1 for the task's usual one", least=-1)
    fast_render: bool = setting(True, "no shadows or reflections, and coarser meshes")
    workers: int = setting(0, "worker processes; 0 for one per core", least=0, may_change=True)


@dataclasses.dataclass(frozen=True)
class CartpoleConfig:
    rules: str = setting(
        "modified",
        "standard has Gymnasium's integration, 12 degree limit and reward of 1",
        choices=("modified", "standard"),
    )
    start_range: float = setting(
        0.05, "metres from the centre within which the carts start in training", least=0, below=2.4
    )
    eval_range: float = setting(0.05, "the same in evaluation", least=0, below=2.4, may_change=True)


@dataclasses.dataclass(frozen=True)
class OfflineConfig:
    data: str = setting("", "an .npz file, a folder of them, or a run folder", may_change=True)
    updates: int = setting(10_000, "budget in updates", least=1, most=10**9, may_change=True)
    held_out: float = setting(
        0.1, "share of the steps, from the end, that only the analysis sees", above=0, most=0.5
    )
    max_gib: float = setting(4.0, "largest data to load, in GiB", above=0, may_change=True)
    log_every: int = setting(100, "updates between logged losses", least=1, may_change=True)
    save_every: int = setting(2000, "updates between checkpoints", least=1, may_change=True)


@dataclasses.dataclass(frozen=True)
class NetConfig:
    activation: str = setting("silu", "of hidden dense layers", choices=("silu", "elu", "relu"))
    norm: bool = setting(True, "RMS-normalise hidden dense layers")
    init_scale: float = setting(1.0, "starting variance of weights, times fan-in", above=0)
    output_gain: float = setting(
        0.001, "further factor on it in the last layer of reward, actor and value", least=0
    )


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    h_sizes: tuple[int, ...] = setting(
        (128, 32, 32, 32), "deterministic size of each block", least=1, entries=4
    )
    z_sizes: tuple[int, ...] = setting(
        (24, 8, 4, 4), "Gaussian size of each block", least=1, entries=4
    )
    graph: str = setting(
        "paper",
        "what blocks 3 and 4 read: all four blocks, or each only itself",
        choices=("paper", "separate"),
    )
    images: str = setting(
        "patch",
        "image networks: non-overlapping patches, or convolutions",
        choices=("patch", "conv"),
    )
    channels: tuple[int, ...] = setting((24,), "of each encoder layer", least=1)
    patches: tuple[int, ...] = setting((8,), "side of each layer's patches, if it has any", least=1)
    additive: bool = setting(
        False, "blocks 1 and 2, block 3 and block 4 draw an image each, in patches; they are added"
    )
    centre_images: bool = setting(True, "subtract the mean training image from every image")
    embedding: int = setting(192, "width of the encoder's output and decoder's input", least=1)
    head: tuple[int, ...] = setting((128,), "hidden widths of reward and continuation", least=1)
    betas: tuple[float, ...] = setting(
        (1.0, 1.0, 2.0, 2.0), "KL weight of each block", least=0, entries=4
    )
    free_nats: float = setting(1.0, "floor on the summed KL of blocks 1 and 2, in nats", least=0)
    posterior_weight: float = setting(0.1, "factor on the KL's gradient to the posterior", least=0)
    std_bias: float = setting(0.0, "starting bias of the posteriors' std, before its softplus")
    reward_weight: float = setting(30.0, "weight of the reward loss", least=0)
    vector_weight: float = setting(30.0, "weight of the loss on vector observations", least=0)
    decoder_gradient: float = setting(
        1.0, "factor on the decoder's gradient into blocks 1 and 2", least=0
    )
    late_blocks: tuple[int, ...] = setting(
        (0, 0), "updates before the decoder reads blocks 3 and 4", least=0, entries=2
    )
    open_loop: int = setting(
        0, "steps over which rewards are also predicted from the actions alone", least=0
    )
    weight_decay: float = setting(0.0, "AdamW's, for the world model", least=0)
    learning_rate: float = setting(1e-3, "Adam's, for the world model", above=0)


@dataclasses.dataclass(frozen=True)
class MIConfig:
    lambdas: tuple[float, ...] = setting(
        (0.1, 0.1),
        "weights of the reward term I1 - I2 and the action term I3 - I4",
        least=0,
        entries=2,
    )
    ramp: int = setting(1000, "updates over which those weights rise from 0", least=0)
    hidden: tuple[int, ...] = setting((32, 32, 32), "hidden widths of each critic", least=1)
    discount: float = setting(
        0.95, "of the return that critics 1 and 2 see, per agent step", least=0, most=0.999
    )
    learning_rate: float = setting(6e-4, "Adam's, for the critics", above=0)


@dataclasses.dataclass(frozen=True)
class PolicyConfig:
    actor: tuple[int, ...] = setting((128, 128), "hidden widths of the actor", least=1)
    value: tuple[int, ...] = setting((128, 128), "hidden widths of the value", least=1)
    distribution: str = setting(
        "clipped_normal", "of continuous actions", choices=("clipped_normal", "tanh_normal")
    )
    min_std: float = setting(0.1, "floor of the actor's standard deviation", above=0, below=1)
    horizon: int = setting(10, "imagined agent steps", least=2)
    starts: int = setting(96, "batch states that imagination starts from; 0 for all", least=0)
    discount: float = setting(0.98, "per agent step", least=0, below=1)
    return_lambda: float = setting(0.95, "of the lambda-returns", least=0, most=1)
    entropy: float = setting(3e-4, "weight of the actor's entropy bonus", least=0)
    scale_returns: bool = setting(True, "divide the actor's returns by their spread, if above 1")
    value_unit: float = setting(10.0, "factor on the value network's output", above=0)
    slow_value: float = setting(
        0.02,
        "rate per update of a slow copy that regularises the value; 0 for none",
        least=0,
        most=1,
    )
    exploration: float = setting(0.0, "std of noise on continuous actions in collecting", least=0)
    actor_learning_rate: float = setting(3e-4, "Adam's, for the actor", above=0)
    value_learning_rate: float = setting(3e-4, "Adam's, for the value", above=0)


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    batch: int = setting(16, "windows per update", least=1)
    length: int = setting(16, "agent steps per window", least=2)
    prefill: int = setting(2000, "env steps of uniform actions before the first update", least=0)
    round_steps: int = setting(200, "env steps per round", least=1)
    round_updates: int = setting(20, "updates after the prefill and after each round", least=1)
    scan_length: int = setting(
        0, "most updates per compiled call; 0 for a few seconds' worth", least=0, may_change=True
    )
    clip: float = setting(100.0, "limit on each optimiser's gradient norm", above=0)
    replay_steps: int = setting(
        1_000_000, "env steps that the replay keeps at most", least=1, may_change=True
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
    keep: int = setting(2, "checkpoints to keep", least=1, may_change=True)


@dataclasses.dataclass(frozen=True)
class EvalConfig:
    every: int = setting(10_000, "env steps between evaluations", least=1, may_change=True)
    episodes: int = setting(10, "episodes per evaluation", least=1, may_change=True)
    seed: int = setting(1841, "seed of those episodes", least=0, most=MOST_SEED, may_change=True)


@dataclasses.dataclass(frozen=True)
class Config:
    suite: str = setting("dmc", "the command that trains the run", choices=SUITES)
    task: str = setting("", "Control Suite task, as domain_task")
    preset: str = setting("small", "the preset these settings start from", choices=PRESET_NAMES)
    agent: str = setting("ifactor", "the world model", choices=("ifactor",))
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
    offline: OfflineConfig = OfflineConfig()
    net: NetConfig = NetConfig()
    model: ModelConfig = ModelConfig()
    mi: MIConfig = MIConfig()
    policy: PolicyConfig = PolicyConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    output: OutputConfig = OutputConfig()

    def __post_init__(self) -> None:
        for item in walk(self):
            parse(item, item.value)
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
        if self.suite == "cartpole" and self.env.repeat != 1:
            raise InputError(f"The cartpole's env.repeat must be 1, not {self.env.repeat}.")
        window = self.envs * self.env.repeat * self.train.length
        for name, steps in (("steps", self.steps), ("train.replay_steps", self.train.replay_steps)):
            if steps < window:
                raise InputError(
                    f"{name} is {steps}, too few for one training window in each environment: "
                    f"envs x env.repeat x train.length is {window} env steps."
                )

    @property
    def has_policy(self) -> bool:
        return self.suite != "offline"

    @property
    def updates_per_round(self) -> int:
        """Without a policy nothing is collected, and rounds end at every log and at the budget."""
        offline = math.gcd(self.offline.updates, self.offline.log_every)
        return self.train.round_updates if self.has_policy else offline

    def _check_images(self) -> None:
        size, layers = self.env.image_size, len(self.model.channels)
        if self.model.images == "conv" and (size, layers) != (64, 4):
            raise InputError(
                "model.images=conv needs env.image_size=64 and 4 entries in model.channels, "
                f"not {size} and {layers}."
            )
        if self.model.images == "conv" and self.model.additive:
            raise InputError("model.additive needs model.images=patch.")
        if self.model.images == "patch" and len(self.model.patches) != layers:
            raise InputError(f"model.patches needs {layers} entries, as model.channels has.")
        if self.model.images == "patch" and size % (side := math.prod(self.model.patches)):
            raise InputError(
                f"env.image_size must be a multiple of {side}, the product of model.patches, "
                f"not {size}."
            )
