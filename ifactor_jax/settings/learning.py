"""The settings of the networks and their losses."""

import dataclasses

from .fields import setting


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
        (128, 32, 32, 32), "deterministic size of each block", least=1
    )
    z_sizes: tuple[int, ...] = setting((24, 8, 4, 4), "Gaussian size of each block", least=1)
    graph: str = setting(
        "paper",
        "what blocks 3 and 4 read: all four blocks, or each only itself",
        choices=("paper", "separate"),
    )
    factorization: str = setting("xy", "of denoised_mdp", choices=("xy", "xyz"))
    images: str = setting(
        "patch",
        "image networks: non-overlapping patches, or convolutions",
        choices=("patch", "conv"),
    )
    channels: tuple[int, ...] = setting((24,), "of each encoder layer", least=1)
    patches: tuple[int, ...] = setting((8,), "side of each layer's patches, if it has any", least=1)
    decoder: str = setting(
        "joint",
        "additive sums images of blocks 1 and 2, of 3 and of 4; masked lays 1 and 2 over 3 and 4",
        choices=("joint", "additive", "masked"),
    )
    two_encoders: bool = setting(False, "blocks 1 and 2 have an encoder to themselves")
    foreground: bool = setting(
        False, "blocks 1 and 2 see and draw only the colours that are found to tell the action"
    )
    foreground_weight: float = setting(5.0, "weight of the loss on that foreground", least=0)
    background_stride: int = setting(
        1, "the rest is seen and drawn at every nth row and column, which is quicker", least=1
    )
    centre_images: bool = setting(True, "subtract the mean training image from every image")
    standardise: bool = setting(False, "bring vectors and rewards of any scale to a size near 1")
    embedding: int = setting(192, "width of the encoder's output and decoder's input", least=1)
    head: tuple[int, ...] = setting((128,), "hidden widths of reward and continuation", least=1)
    betas: tuple[float, ...] = setting((1.0, 1.0, 2.0, 2.0), "KL weight of each block", least=0)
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
    learning_rate: float = setting(6e-4, "Adam's, for the critics and for TIA's adversary", above=0)


@dataclasses.dataclass(frozen=True)
class TIAConfig:
    solo_weight: float = setting(1.5, "of the distractor model's loss on the whole image", least=0)
    adversary_weight: float = setting(300.0, "of the adversary's error on the reward", least=0)
    adversary_steps: int = setting(20, "that the adversary takes on each batch", least=1)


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
