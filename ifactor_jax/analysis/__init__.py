"""What the blocks of a world model hold. `ifactor_jax.load_run` gives models and episodes."""

from .findings import analyze, block_r2
from .interventions import action_effect, forecast, traverse
from .page import write_page
from .probes import probe_decoders
from .states import block_latents, sample_frames

__all__ = [
    "action_effect",
    "analyze",
    "block_latents",
    "block_r2",
    "forecast",
    "probe_decoders",
    "sample_frames",
    "traverse",
    "write_page",
]
