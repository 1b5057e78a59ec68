"""The settings of the analysis, the synthetic study and the study of groups."""

import dataclasses
from typing import ClassVar

from ..errors import InputError
from .fields import MAX_SIZE, check, setting
from .schema import MAX_SEED, Config

MAX_COORDINATES = 16
_NEVER_INVERTIBLE = ("beta_vae", "factor_vae", "slow_vae", "pcl")


@dataclasses.dataclass(frozen=True)
class AnalysisConfig:
    episodes: int = setting(
        0,
        "fresh episodes to fit on, and as many to score on; 0 for 2,000 of the cartpole, else 20",
        ge=0,
        le=MAX_SIZE,
    )
    frames: int = setting(4000, "limit on the frames to fit on, and to score on", ge=8, le=20_000)
    probe_steps: int = setting(1000, "updates of each probe decoder", ge=1, le=10**7)
    seed: int = setting(0, "seed of the episodes, samples and probes", ge=0, le=MAX_SEED)

    @classmethod
    def of(cls, config: Config) -> "AnalysisConfig":
        """The defaults for a run. Those of `debug` only check the path."""
        return cls(episodes=4, frames=64, probe_steps=10) if config.preset == "debug" else cls()


@dataclasses.dataclass(frozen=True)
class SyntheticConfig:
    suite: ClassVar[str] = "synthetic"

    method: str = setting(
        "ifactor",
        "the method to train",
        choices=("ifactor", "denoised_mdp", "tdrl", "history_free", *_NEVER_INVERTIBLE),
    )
    encoder: str = setting(
        "auto",
        "auto is invertible for ifactor and history_free, else vae; full_vae has a full covariance",
        choices=("auto", "invertible", "vae", "full_vae"),
    )
    seed: int = setting(0, "seed of the generator and of training", ge=0, le=MAX_SEED)
    data: str = setting("", "episodes to use in place of the generated ones")
    max_gib: float = setting(4.0, "largest data to load or generate, in GiB", gt=0)
    episodes: int = setting(100_000, "episodes to generate", ge=1)
    length: int = setting(3, "frames of each generated episode", ge=3)
    burn_in: int = setting(0, "frames generated and dropped before each episode", ge=0)
    block_sizes: tuple[int, ...] = setting(
        (0, 0, 0, 0),
        "coordinates of each learned block; zeros share those of the data evenly",
        ge=0,
        entries=4,
    )
    independent_starts: bool = setting(
        True, "the invertible encoder takes an episode's first two frames for independent noise"
    )
    steps: int = setting(20_000, "updates of each restart", ge=10, le=10**8)
    batch: int = setting(128, "sequences of 3 frames per batch", ge=2, le=65_536)
    restarts: int = setting(3, "restarts, of which the lowest validation loss is kept", ge=1, le=64)
    rounds: int = setting(
        5, "most rounds of restarts; ifactor goes on until one passes the check of its graph", ge=1
    )
    beta: float = setting(0.003, "weight of the VAE's KL", gt=0)

    def __post_init__(self) -> None:
        check(self)
        if self.steps % 10:
            raise InputError(f"steps must be a multiple of 10, for the curves, not {self.steps}.")
        sizes = self.block_sizes
        if any(sizes) and (not all(sizes) or sum(sizes) > MAX_COORDINATES):
            raise InputError(
                f"block_sizes must each be at least 1, and sum to at most {MAX_COORDINATES}."
            )
        if self.kind == "invertible" and self.method in _NEVER_INVERTIBLE:
            raise InputError(f"{self.method} has no form with the invertible encoder.")

    @property
    def kind(self) -> str:
        """The encoder that is used."""
        usual = "invertible" if self.method in ("ifactor", "history_free") else "vae"
        return usual if self.encoder == "auto" else self.encoder


GROUP_WORLDS = ("flatland", "flatland_permuted", "coil2", "coil3")
_MAIN_WEIGHTS = {"gma_vae": 3.0, "lsbd_vae": 3.0, "quessard": 0.3, "beta_vae": 0.01}
GROUP_METHODS = tuple(_MAIN_WEIGHTS)


@dataclasses.dataclass(frozen=True)
class GroupsConfig:
    suite: ClassVar[str] = "groups"

    env: str = setting("flatland", "the built-in world", choices=(*GROUP_WORLDS, "flatland_gated"))
    method: str = setting(
        "gma_vae", "the method; gma_vae is the paper's three steps", choices=GROUP_METHODS
    )
    seed: int = setting(0, "seed of training", ge=0, le=MAX_SEED)
    coil: str = setting("", "COIL-20 or COIL-100: a folder, a zip, or an .npz file of `images`")
    objects: tuple[int, ...] = setting((0,), "COIL's objects, from 1; 0 chooses them", ge=0)
    data: str = setting("", "your transitions or episodes, in place of a world")
    edge_data: str = setting("", "the same scenes under other dynamics, to seek causal edges in")
    max_gib: float = setting(2.0, "largest file to load, in GiB", gt=0)
    steps: int = setting(4000, "updates of a first attempt; restarts take longer", ge=250, le=10**8)
    restarts: int = setting(3, "limit on the attempts from scratch at each step", ge=1, le=20)
    warm_start: bool = setting(True, "step 3 first tries to start from step 1")
    block_size: int = setting(4, "dimensions of step 3's code, per factor", ge=2, le=64)
    weight: float = setting(
        0.0, "lambda of step 3 or lsbd_vae, quessard's w, or beta; 0 for the usual one", ge=0
    )

    def __post_init__(self) -> None:
        check(self)
        if self.data and self.method == "lsbd_vae":
            raise InputError("lsbd_vae needs the true matrices, which only the worlds have.")
        if self.edge_data and (not self.data or self.method != "gma_vae"):
            raise InputError("--edge_data needs --data, and the method gma_vae.")

    @property
    def main_weight(self) -> float:
        return self.weight or _MAIN_WEIGHTS[self.method]
