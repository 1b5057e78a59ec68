"""The settings of the analysis, the synthetic study and the study of groups."""

import dataclasses
from typing import ClassVar

from ..errors import InputError
from .fields import parse, setting, walk
from .schema import MOST_SEED, Config

MOST_COORDINATES = 16


@dataclasses.dataclass(frozen=True)
class AnalysisConfig:
    episodes: int = setting(
        0,
        "fresh episodes to fit on, and as many to score on; 0 for 2,000 of the cartpole, else 20",
        least=0,
    )
    frames: int = setting(4000, "most frames to fit on, and to score on", least=8, most=20_000)
    probe_steps: int = setting(1000, "updates of each probe decoder", least=1)
    seed: int = setting(0, "seed of the episodes, samples and probes", least=0, most=MOST_SEED)

    @classmethod
    def of(cls, config: Config) -> "AnalysisConfig":
        """The defaults for a run. Those of `debug` only check the path."""
        return cls(episodes=4, frames=64, probe_steps=10) if config.preset == "debug" else cls()


@dataclasses.dataclass(frozen=True)
class SyntheticConfig:
    suite: ClassVar[str] = "synthetic"

    method: str = setting(
        "ifactor",
        "what is learned",
        choices=(
            *("ifactor", "denoised_mdp", "tdrl", "history_free"),
            *("beta_vae", "factor_vae", "slow_vae", "pcl"),
        ),
    )
    encoder: str = setting(
        "auto",
        "auto is invertible for ifactor and history_free, else vae; full_vae has a full covariance",
        choices=("auto", "invertible", "vae", "full_vae"),
    )
    seed: int = setting(0, "seed of the generator and of training", least=0, most=MOST_SEED)
    data: str = setting("", "episodes to use in place of the generated ones")
    max_gib: float = setting(4.0, "largest data to load or generate, in GiB", above=0)
    episodes: int = setting(100_000, "episodes to generate", least=1)
    length: int = setting(3, "frames of each generated episode", least=3)
    burn_in: int = setting(0, "frames generated and dropped before each episode", least=0)
    block_sizes: tuple[int, ...] = setting(
        (0, 0, 0, 0),
        "coordinates of each learned block; zeros share those of the data evenly",
        least=0,
        entries=4,
    )
    independent_starts: bool = setting(
        True, "the invertible encoder takes an episode's first two frames for independent noise"
    )
    steps: int = setting(20_000, "updates of each restart", least=10)
    batch: int = setting(128, "windows of 3 frames per update", least=2, most=65_536)
    restarts: int = setting(3, "the one with the lowest validation loss is kept", least=1, most=64)
    beta: float = setting(0.003, "the VAE's weight on its KL", above=0)

    def __post_init__(self) -> None:
        for item in walk(self):
            parse(item, item.value)
        if self.steps % 10:
            raise InputError(f"steps must be a multiple of 10, for the curves, not {self.steps}.")
        sizes = self.block_sizes
        if any(sizes) and (not all(sizes) or sum(sizes) > MOST_COORDINATES):
            raise InputError(
                f"block_sizes must each be at least 1, and sum to at most {MOST_COORDINATES}."
            )
        if self.kind == "invertible" and self.method in (
            "beta_vae",
            "factor_vae",
            "slow_vae",
            "pcl",
        ):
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

    env: str = setting("flatland", "the world", choices=(*GROUP_WORLDS, "flatland_gated"))
    method: str = setting("gma_vae", "gma_vae is the three steps", choices=GROUP_METHODS)
    seed: int = setting(0, "seed of training", least=0, most=MOST_SEED)
    coil: str = setting("", "COIL-20 or COIL-100: a folder, a zip, or an .npz file of `images`")
    objects: tuple[int, ...] = setting((0,), "COIL's objects, from 1; 0 chooses them", least=0)
    data: str = setting("", "an .npz file of your transitions, in place of a world")
    edge_data: str = setting("", "the same scenes under other dynamics, to seek causal edges in")
    max_gib: float = setting(2.0, "largest file to load, in GiB", above=0)
    steps: int = setting(4000, "updates of a first attempt; restarts take longer", least=250)
    restarts: int = setting(3, "most attempts from scratch at each step", least=1, most=20)
    warm_start: bool = setting(True, "step 3 first tries to start from step 1")
    block_size: int = setting(4, "dimensions of step 3's code, per factor", least=2, most=64)
    weight: float = setting(
        0.0, "lambda of step 3 or lsbd_vae, quessard's w, or beta; 0 for the usual one", least=0
    )

    def __post_init__(self) -> None:
        for item in walk(self):
            parse(item, item.value)
        if self.data and self.method == "lsbd_vae":
            raise InputError("lsbd_vae needs the true matrices, which only the worlds have.")
        if self.edge_data and (not self.data or self.method != "gma_vae"):
            raise InputError("--edge_data needs --data, and the method gma_vae.")

    @property
    def main_weight(self) -> float:
        return self.weight or _MAIN_WEIGHTS[self.method]
