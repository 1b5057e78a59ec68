"""The precision of the matmuls. A CPU that has bfloat16 times both, once."""

import contextlib
import hashlib
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import nets
from ..common.console import say
from ..common.files import cache_folder, read_mapping, write_json
from ..config import Config
from ..envs.host import usable_cores
from ..errors import InputError, RunError
from ..nets.compute import Compute
from . import machine

_REPEATS = 5  # of each timing; the shortest counts, since other work only adds to it
_FEATURES = 192
_PRECISIONS = ("float32", "bfloat16")


def choose(config: Config, earlier: str | None = None) -> str:
    """`train.precision`. At auto, what the run chose `earlier` here, or else the faster one."""
    if config.train.precision != "auto":
        return config.train.precision
    if earlier:
        return earlier
    if not machine.has_bfloat16() or (machine.on_cpu() and jax.__version_info__ < (0, 12)):
        return "float32"
    return _faster(config.model.images) if machine.on_cpu() else "bfloat16"


@contextlib.contextmanager
def true_float32(wanted: bool = True) -> Iterator[None]:
    """Without it, float32 matmuls are TF32 on a GPU and bfloat16 on a TPU. It also decorates."""
    with jax.default_matmul_precision("highest") if wanted else contextlib.nullcontext():
        yield


def cpu_options(precision: str) -> dict[str, Any]:
    """The compiler's options for a train step on a CPU.

    XLA gives matmuls to YNNPACK, which is slower than Eigen on the thin float32 ones that
    dominate an update. bfloat16 needs it, though. XLA's own loops use vectors of 256 bits unless
    they are told that wider ones are welcome. LLVM's higher levels take longer to compile, and
    give no faster code.
    """
    only_reductions = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE"}
    loops = {"xla_cpu_prefer_vector_width": 512, "xla_backend_optimization_level": 1}
    return loops | (only_reductions if precision == "float32" else {})


def seconds(images: str) -> list[float]:
    """Each precision's time for the gradients of a typical update's largest networks.

    They compile in seconds, where a whole update takes a minute. The two take turns, so that a
    busy moment of the machine slows both.
    """
    timers = [_timer(images, precision) for precision in _PRECISIONS]
    turns = [[timer() for timer in timers] for _ in range(1 + _REPEATS)]
    return np.min(turns, 0).tolist()


def _faster(images: str) -> str:
    """By this machine's kept timings, which are made if there are none."""
    about = (machine.describe_device(), usable_cores(), jax.__version__, images)
    place = f"timings/{hashlib.sha256(repr(about).encode()).hexdigest()[:24]}.json"
    with contextlib.suppress(ValueError, KeyError, TypeError, IndexError):
        return _PRECISIONS[np.argmin(read_mapping(cache_folder() / place)["seconds"])]
    say("timing", "float32 and bfloat16, once for this machine")
    measured = seconds(images)
    with contextlib.suppress(OSError, InputError, RunError):  # then every new run times them
        (path := cache_folder() / place).parent.mkdir(parents=True, exist_ok=True)
        write_json(path, {"about": about, "seconds": measured})
    return _PRECISIONS[np.argmin(measured)]


def _timer(images: str, precision: str) -> Callable[[], float]:
    """The sizes are those of `small`, or a fortieth of the batch of `paper`."""
    options = Compute.fastest(getattr(jnp, precision), on_cpu=True).options
    encoder: Any = nets.PatchEncoder(width=_FEATURES, **options)
    decoder: Any = nets.PatchDecoder(width=_FEATURES, **options)
    dense, frames, imagined = nets.MLP((128,) * 8, 1, **options), 256, 960
    if images == "conv":
        encoder, decoder = nets.ConvEncoder(**options), nets.ConvDecoder(**options)
        dense, frames, imagined = nets.MLP((400,) * 10, 1, **options), 32, 384

    def init() -> Any:
        key, image = jax.random.key(0), jnp.zeros((frames, 64, 64, 3))
        features = jnp.zeros((imagined, _FEATURES))
        embedding, params = encoder.init_with_output(key, image)
        return (params, decoder.init(key, embedding), dense.init(key, features)), image, features

    def loss(params: Any, image: jax.Array, features: jax.Array) -> jax.Array:
        embedding = encoder.apply(params[0], image)
        error = decoder.apply(params[1], embedding, image, method="squared_error")
        return error + jnp.mean(jnp.asarray(dense.apply(params[2], features)))

    normal = np.random.default_rng(0).normal
    inputs = jax.tree.map(lambda x: jnp.float32(normal(0, 0.05, x.shape)), jax.eval_shape(init))
    gradient = jax.jit(jax.grad(loss), compiler_options=cpu_options(precision))
    return lambda: timeit.timeit(lambda: jax.block_until_ready(gradient(*inputs)), number=1)
