"""A fitted ICA as MNE's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from torchml.channels import good_channels, positions_of, units_of
from torchml.errors import InputError
from torchml.ica.base import ICA
from torchml.ica.recording import stages
from torchml.pipeline import Pipeline

if TYPE_CHECKING:
    import mne


def to_mne(model: nn.Module, info: "mne.Info") -> "mne.preprocessing.ICA":
    """A fitted `mne.preprocessing.ICA` with the same sources, in the same order, for the recording with this `info`.

    Args:
        model: An ICA that was fitted in MNE's units, or a pipeline of a `HighPass` and one. The filter stays behind.
        info: Its channels are matched by name or, if the model was fitted on a plain array, by position.
    """
    from torchml.eeg.extra import mne  # here, so that every name in `torchml` loads without the extra

    _, ica = stages(model)
    ica.check()
    info = mne.pick_info(info, _picks(Pipeline.of(model).columns, ica, info))
    unmixing, mixing, mean = (
        tensor.detach().cpu().double().numpy() for tensor in (ica.unmixing, ica.mixing, ica.whitening.mean)
    )
    n_components = len(unmixing)
    if n_components < 2:
        raise InputError("MNE takes an ICA of two or more components, and this has one")

    # MNE's sources are `unmixing_matrix_ @ pca_components_[:n_components] @ (x / pre_whitener_ - pca_mean_)`.
    scales = np.array(units_of(info.get_channel_types()))[:, None]
    axes, spreads, _ = np.linalg.svd(mixing / scales)
    converted = mne.preprocessing.ICA(n_components, method="infomax", fit_params={"extended": True})
    converted.info, converted.ch_names = info, info["ch_names"]
    converted.pre_whitener_ = scales
    converted.pca_mean_ = mean / scales[:, 0]
    converted.pca_components_ = axes.T
    converted.pca_explained_variance_ = np.pad(spreads**2, (0, len(axes) - n_components))
    converted.unmixing_matrix_ = (unmixing * scales.T) @ axes[:, :n_components]
    converted.mixing_matrix_ = np.linalg.inv(converted.unmixing_matrix_)
    converted.n_components_ = n_components
    converted.current_fit = "raw"
    converted.reject_ = None
    converted._ica_names = [f"ICA{number:03}" for number in range(n_components)]  # it has no public way to get these
    return converted


def _picks(names: Sequence[str], ica: ICA, info: "mne.Info") -> list[int]:
    if not names and len(info["ch_names"]) == ica.n_features:
        names = info["ch_names"]
    names = names or good_channels(info)
    if len(names) != ica.n_features:
        raise InputError(f"the model was fitted on {ica.n_features} channels, and info has {len(names)} good ones")
    return positions_of(names, info["ch_names"])
