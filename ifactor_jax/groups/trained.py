"""A finished model, in the units of the data that it learned from, and in its run's folder."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax.traverse_util import unflatten_dict

from ..config import GroupsConfig
from ..data.images import extremes_of, is_image, to_rgb, usual_span
from ..errors import InputError
from ..storage import RunFolder, checkpoint_folder, read_table, study_of
from .autoencoders import ActionVAE, BetaVAE, RotationAutoencoder
from .data.compression import SIZE, Compression
from .matrices import FreeMatrices

_KINDS = {"quessard": RotationAutoencoder, "beta_vae": BetaVAE}


class GroupModel(NamedTuple):
    """An encoder, a decoder, and a matrix for each action, on codes of size d."""

    method: str
    compression: Compression
    networks: dict[str, Any]  # the parameters of the encoder and the decoder
    actions: np.ndarray  # [A]: the numbers of the actions that it holds
    matrices: np.ndarray  # [A, d, d]
    blocks: np.ndarray  # [d]: each dimension's cluster

    def encode(self, observations: np.ndarray) -> np.ndarray:
        """Observations [N, ...], in any form that a file may hold -> codes [N, d]."""
        observations, shape = np.asarray(observations), self.compression.mean.shape
        if len(shape) == 1:
            observations = observations.reshape(len(observations), -1)
        elif shape[0] == shape[1] and is_image(observations.shape[1:]):
            observations = to_rgb(observations, shape[0], usual_span(extremes_of(observations)))
        elif observations.dtype != np.uint8:
            raise ValueError(f"observations must be uint8 images of shape {shape}")
        if observations.shape[1:] != shape:
            raise ValueError(f"observations must each have shape {shape}: {observations.shape}")
        return self._apply("encode", self.compression.compress(observations))

    def act(self, codes: np.ndarray, action: int) -> np.ndarray:
        """The codes [..., d] after that action."""
        if action not in self.actions:
            raise ValueError(f"the model holds actions {self.actions.tolist()}, not {action}")
        return codes @ self.matrices[self.actions.tolist().index(action)].T

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """[..., d] -> observations."""
        return self.compression.expand(self._apply("decode", codes))

    def _apply(self, method: str, x: np.ndarray) -> np.ndarray:
        net = _KINDS.get(self.method, ActionVAE)(FreeMatrices(*self.matrices.shape[:2]), SIZE)
        return np.asarray(net.apply({"params": self.networks}, x, method=method))


def save_group_model(model: GroupModel, folder: RunFolder) -> None:
    """As the folder's only checkpoint. The method is in config.json."""
    arrays = model._asdict() | {"compression": model.compression._asdict()}
    del arrays["method"]
    checkpoint_folder.add(folder, {"arrays": arrays}, {}, keep=1)


def load_group_model(logdir: Path | str) -> GroupModel:
    """What `experiments.groups` learned, with `encode`, `act` and `decode`."""
    folder = RunFolder(logdir)
    if study_of(stored := read_table(folder.config)) != GroupsConfig.suite:
        raise InputError(f"{folder.path} is not a run of experiments.groups.")
    flat = checkpoint_folder.read_newest(
        folder, lambda x: checkpoint_folder.read_arrays(x, "arrays")
    )
    if flat is None:
        raise folder.no_checkpoint()
    arrays = unflatten_dict(flat, sep="/")
    return GroupModel(stored["method"], Compression(**arrays.pop("compression")), **arrays)
