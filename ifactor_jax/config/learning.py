"""The settings of the networks and their losses."""

import dataclasses

from .fields import MAX_SIZE, SIZE, constant, setting

_WITHOUT_VECTORS = "robodesk cartpole"


@dataclasses.dataclass(frozen=True)
class NetConfig:
    activation: str = constant(
        "silu", "of hidden dense layers", choices=("silu", "elu", "relu"), architecture=True
    )
    norm: bool = constant(True, "RMS-normalise hidden dense layers", architecture=True)
    init_scale: float = constant(1.0, "initial variance of the weights, times fan-in", gt=0)
    output_gain: float = constant(
        0.001, "factor on that variance in the last layer of reward, actor and value", ge=0
    )


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    h_sizes: tuple[int, ...] = setting(
        (128, 32, 32, 32), "size of each block's deterministic state h", **SIZE
    )
    z_sizes: tuple[int, ...] = setting(
        (24, 8, 4, 4), "size of each block's stochastic state z", **SIZE
    )
    graph: str = setting(
        "separate",
        "parents of blocks 3 and 4: all four blocks, or each only itself",
        choices=("paper", "separate"),
        architecture=True,
    )
    factorization: str = setting(
        "xy", "the latents of the denoised_mdp agent", choices=("xy", "xyz"), architecture=True
    )
    separator: tuple[str, ...] = setting(
        ("object_gate", "sensor_gate"),
        "what each block sees: a list of object_gate, sensor_gate or MODULE:NAME; or none",
        architecture=True,
    )
    regularisers: tuple[str, ...] = setting(
        (), "more terms in the world model's loss: a list of MODULE:NAME", architecture=True
    )
    images: str = constant(
        "patch",
        "encoder and decoder of images: non-overlapping patches, or convolutions",
        choices=("patch", "conv"),
        architecture=True,
    )
    channels: tuple[int, ...] = constant((24,), "channels of each encoder layer", **SIZE)
    patches: tuple[int, ...] = constant((8,), "side of each layer's patches", **SIZE)
    blur: float = setting(
        0.0,
        "std in pixels of a blur on the frames of the patch networks, at half the resolution",
        ge=0,
        le=MAX_SIZE,
        architecture=True,
    )
    image_nats: float = setting(
        0.0, "weigh the image loss so that the mean image would cost this much; 0 for none", ge=0
    )
    decoder: str = setting(
        "joint",
        "observation model; additive sums an image per block, masked lays 1 and 2 over 3 and 4",
        choices=("joint", "additive", "masked"),
        architecture=True,
    )
    two_encoders: bool = setting(
        False, "give blocks 1 and 2 an encoder of their own", architecture=True
    )
    max_sensors: int = setting(
        1024,
        "the longest vector that the sensor gate sorts; its cost grows with the square",
        unless=_WITHOUT_VECTORS,
        **SIZE,
    )
    forecast_updates: int = setting(
        3000,
        "limit on the updates of the networks that forecast a vector; 0 keeps to a linear model",
        ge=0,
        unless=_WITHOUT_VECTORS,
    )
    foreground_weight: float = constant(5.0, "weight of the colour key's foreground loss", ge=0)
    background_stride: int = constant(1, "the colour key's background is this coarse", **SIZE)
    centre_images: bool = constant(True, "subtract the mean training image", architecture=True)
    standardise: bool = setting(
        False,
        "standardise vector observations and rewards by running statistics",
        unless="offline",
        architecture=True,
    )
    embedding: int = constant(192, "width of the encoder's output and decoder's input", **SIZE)
    head: tuple[int, ...] = constant((128,), "widths of the reward and continue heads", **SIZE)
    betas: tuple[float, ...] = setting((1.0, 1.0, 2.0, 2.0), "KL weight of each block", ge=0)
    free_nats: float = constant(1.0, "floor on the summed KL of blocks 1 and 2, in nats", ge=0)
    posterior_weight: float = setting(
        0.1, "KL balancing: factor on the KL's gradient to the posterior", ge=0
    )
    std_bias: float = constant(0.0, "initial bias of the posteriors' std, before its softplus")
    reward_weight: float = setting(30.0, "weight of the reward loss", ge=0)
    vector_weight: float = setting(
        30.0, "weight of the loss on vector observations", ge=0, unless=_WITHOUT_VECTORS
    )
    object_weight: float = setting(6.0, "weight of the object gate's loss on its objects", ge=0)
    decoder_gradient: float = setting(
        1.0, "factor on the decoder's gradient into blocks 1 and 2", ge=0
    )
    late_blocks: tuple[int, ...] = setting(
        (0, 0), "updates before the decoder reads blocks 3 and 4", ge=0, lt=2**31, entries=2
    )
    open_loop: int = setting(
        0, "steps over which rewards are also predicted from the actions alone", ge=0
    )
    weight_decay: float = setting(0.0, "AdamW weight decay of the world model", ge=0)
    learning_rate: float = setting(1e-3, "learning rate of the world model", gt=0)

    def too_many_sensors(self, count: int) -> str:
        """A message if the sensor gate must leave so long a vector unsorted, or else ""."""
        if "sensor_gate" not in self.separator or count <= self.max_sensors:
            return ""
        return (
            f"The vector's {count} entries are more than --model.max_sensors={self.max_sensors}, "
            "so they are not sorted, and every block sees them all."
        )


@dataclasses.dataclass(frozen=True)
class MIConfig:
    lambdas: tuple[float, ...] = setting(
        (0.0, 0.0), "weights of the reward term I1 - I2 and action term I3 - I4", ge=0, entries=2
    )
    estimator: str = setting(
        "conditional",
        "estimate each conditional information by prediction, or the paper's joint ones by MINE",
        choices=("conditional", "joint"),
        architecture=True,
    )
    ramp: int = setting(1000, "updates over which the MI weights rise from 0", ge=0)
    hidden: tuple[int, ...] = constant((32, 32, 32), "hidden widths of each MI critic", **SIZE)
    discount: float = constant(0.95, "of the return in I1 and I2, per agent step", ge=0, le=0.999)
    learning_rate: float = constant(6e-4, "of the MI critics, and of TIA's adversary", gt=0)


@dataclasses.dataclass(frozen=True)
class TIAConfig:
    solo_weight: float = constant(1.5, "of the distractor model's loss on the whole image", ge=0)
    adversary_weight: float = constant(300.0, "of the adversarial reward loss", ge=0)
    adversary_steps: int = constant(20, "its gradient steps on each batch", ge=1, le=MAX_SIZE)


@dataclasses.dataclass(frozen=True)
class ModelFreeConfig:
    stack: int = constant(3, "frames that the encoder sees at once", ge=1, le=64, architecture=True)
    shift: int = constant(4, "pixels by which a stack is moved at random in training", ge=0, le=64)
    channels: tuple[int, ...] = constant((16, 32, 32), "channels of each convolution", **SIZE)
    kernels: tuple[int, ...] = constant((4, 4, 3), "side of each kernel", **SIZE)
    strides: tuple[int, ...] = constant((4, 2, 1), "stride of each", ge=1, le=64, architecture=True)
    features: int = constant(50, "the encoder's outputs", ge=2, le=MAX_SIZE, architecture=True)
    hidden: int = constant(128, "width of the networks in DBC's and PI-SAC's losses", **SIZE)
    slow_encoder: float = constant(0.05, "update rate of the target encoder", gt=0, le=1)
    pretrain: int = setting(0, "updates in which only the agent's own loss trains", ge=0, le=10**9)
    temperature: float = constant(0.1, "SAC's temperature at the start", gt=0)
    temperature_learning_rate: float = constant(1e-3, "learning rate of that temperature", gt=0)
    entropy: float = constant(1.0, "minus the target entropy, for each coordinate of an action")


@dataclasses.dataclass(frozen=True)
class PolicyConfig:
    actor: tuple[int, ...] = constant((128, 128), "hidden widths of the actor", **SIZE)
    value: tuple[int, ...] = constant((128, 128), "hidden widths of the value network", **SIZE)
    distribution: str = setting(
        "clipped_normal",
        "distribution of continuous actions",
        choices=("clipped_normal", "censored_normal", "tanh_normal"),
        unless="sac cartpole",
        architecture=True,
    )
    min_std: float = constant(0.1, "floor of the actor's standard deviation", gt=0, lt=1)
    horizon: int = setting(
        10, "imagination horizon, in agent steps", ge=2, le=MAX_SIZE, unless="sac"
    )
    starts: int = setting(
        96, "states of a batch that imagination starts from; 0 for all", ge=0, unless="sac"
    )
    burn_in: int = setting(
        0, "first steps of each sequence that imagination does not start from", ge=0, unless="sac"
    )
    discount: float = constant(0.98, "discount per agent step", ge=0, lt=1)
    return_lambda: float = constant(0.95, "lambda of the lambda-returns", ge=0, le=1)
    entropy: float = setting(3e-4, "weight of the actor's entropy bonus", ge=0, unless="sac")
    novelty: float = setting(
        0.5,
        "weight of the bonus for new states of block 1, at the start",
        ge=0,
        unless="sac offline",
    )
    novelty_fade: float = constant(
        200.0, "updates full of reward over which that weight falls by a factor of e", gt=0
    )
    scale_returns: bool = constant(True, "divide the returns by their 5-95% range, if above 1")
    value_unit: float = constant(10.0, "factor on the value's output", gt=0, architecture=True)
    slow_value: float = constant(0.02, "update rate of the target value; 0 for none", ge=0, le=1)
    exploration: float = constant(0.0, "std of the exploration noise on continuous actions", ge=0)
    actor_learning_rate: float = setting(3e-4, "learning rate of the actor", gt=0)
    value_learning_rate: float = constant(3e-4, "learning rate of the value network", gt=0)
