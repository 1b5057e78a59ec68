"""The precision of the matmuls and the form of the convolutions. A CPU times them, once."""

import contextlib
import hashlib
import itertools
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import nets
from ..common.console import say
from ..common.files import cache_folder, read_mapping, write_json
from ..config import Config
from ..envs.host import usable_cores
from ..errors import InputError, RunError
from . import machine

_REPEATS = 5  # of each timing; the shortest counts, since other work only adds to it
_FEATURES = 192


class Arithmetic(NamedTuple):
    """What `train.precision` and `train.convolutions` come to."""

    precision: str
    convolutions: str


def choose(config: Config, earlier: Mapping[str, Any] | None = None) -> Arithmetic:
    """The settings. For those at auto, what the run chose `earlier` here, or else the fastest."""
    precisions, forms = ["float32"], ["native"]
    if machine.on_cpu():
        usable = machine.has_bfloat16() and jax.__version_info__ >= (0, 12)
        precisions += ["bfloat16"] * usable
        forms = ["matmul"] + ["native"] * (config.model.images == "conv")
    elif machine.has_bfloat16():
        precisions = ["bfloat16"]
    if earlier:  # release 0.1.0 stored no convolutions
        precisions, forms = [earlier["precision"]], [earlier.get("convolutions", forms[0])]
    if config.train.precision != "auto":
        precisions = [config.train.precision]
    if config.train.convolutions != "auto" and machine.on_cpu():
        forms = [config.train.convolutions]
    candidates = list(itertools.starmap(Arithmetic, itertools.product(precisions, forms)))
    return candidates[0] if len(candidates) == 1 else _fastest(config.model.images, candidates)


@contextlib.contextmanager
def true_float32(wanted: bool = True) -> Iterator[None]:
    """Without it, float32 matmuls are TF32 on a GPU and bfloat16 on a TPU. It also decorates."""
    with jax.default_matmul_precision("highest") if wanted else contextlib.nullcontext():
        yield


def cpu_options(precision: str) -> dict[str, Any]:
    """The compiler's options for a train step on a CPU.

    XLA gives matmuls to YNNPACK, which is slower than Eigen on the thin float32 ones that
    dominate an update. bfloat16 needs it, though.
    """
    if precision != "float32":
        return {}
    options = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE"}
    try:
        jax.jit(lambda x: x, compiler_options=options).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:  # the option is experimental, and not in every JAX
        return {}
    return options


def seconds(images: str, candidates: Sequence[Arithmetic]) -> list[float]:
    """Each one's time for the gradients of a typical update's largest networks.

    They compile in seconds, where a whole update takes a minute. The candidates take turns, so
    that a busy moment of the machine slows them all.
    """
    timers = [_timer(images, candidate) for candidate in candidates]
    turns = [[timer() for timer in timers] for _ in range(1 + _REPEATS)]
    return np.min(turns, 0).tolist()


def _timer(images: str, arithmetic: Arithmetic) -> Callable[[], float]:
    loss, shapes = _typical_loss(images, arithmetic)
    generator = np.random.default_rng(0)
    inputs = jax.tree.map(lambda x: generator.normal(0, 0.05, x.shape).astype(x.dtype), shapes)
    gradient = jax.jit(jax.grad(loss), compiler_options=cpu_options(arithmetic.precision))
    inputs = jax.device_put(inputs)
    return lambda: timeit.timeit(lambda: jax.block_until_ready(gradient(*inputs)), number=1)


def _fastest(images: str, candidates: Sequence[Arithmetic]) -> Arithmetic:
    """By this machine's kept timings, which are made if there are none."""
    about = (machine.describe_device(), usable_cores(), jax.__version__, images, *candidates)
    name = hashlib.sha256(repr(about).encode()).hexdigest()[:24]
    place = f"timings/{name}.json"
    with contextlib.suppress(ValueError, KeyError, TypeError, IndexError):
        return candidates[int(np.argmin(read_mapping(cache_folder() / place)["seconds"]))]
    say("timing", f"{'; '.join(map(', '.join, candidates))}, once for this machine")
    measured = seconds(images, candidates)
    with contextlib.suppress(OSError, InputError, RunError):  # then every new run times them
        (path := cache_folder() / place).parent.mkdir(parents=True, exist_ok=True)
        write_json(path, {"about": about, "seconds": measured})
    return candidates[int(np.argmin(measured))]


def _typical_loss(images: str, arithmetic: Arithmetic) -> tuple[Callable[..., jax.Array], Any]:
    """A loss of (parameters, frames, imagined features), and their shapes.

    The sizes are those of `small`, or a fortieth of the batch of `paper`.
    """
    options: dict[str, Any] = {"dtype": getattr(jnp, arithmetic.precision)}
    encoder: Any = nets.PatchEncoder(width=_FEATURES, **options)
    decoder: Any = nets.PatchDecoder(width=_FEATURES, **options)
    dense, frames, imagined = nets.MLP((128,) * 8, 1, **options), 256, 960
    if images == "conv":
        native = arithmetic.convolutions == "native"
        encoder = nets.ConvEncoder(native=native, **options)
        decoder = nets.ConvDecoder(native=native, **options)
        dense, frames, imagined = nets.MLP((400,) * 10, 1, **options), 32, 384

    def init(image: jax.Array, features: jax.Array) -> Any:
        key = jax.random.key(0)
        embedding, params = encoder.init_with_output(key, image)
        return params, decoder.init(key, embedding), dense.init(key, features)

    def loss(params: Any, image: jax.Array, features: jax.Array) -> jax.Array:
        embedding = encoder.apply(params[0], image)
        error = decoder.apply(params[1], embedding, image, method="squared_error")
        return error + jnp.mean(jnp.asarray(dense.apply(params[2], features)))

    data = [
        jax.ShapeDtypeStruct(x, jnp.float32) for x in ((frames, 64, 64, 3), (imagined, _FEATURES))
    ]
    return loss, (jax.eval_shape(init, *data), *data)
