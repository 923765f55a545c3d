"""ICA of a pretrained network's activations: `python examples/activations.py`. It needs the timm extra.

Independent directions are each active in few places, which makes them easier to read than principal ones.
"""

import timm
import torch
from scipy.stats import kurtosis
from sklearn.datasets import load_sample_images
from torch import nn

import torchml


def main(network="resnet18.a1_in1k"):
    backbone = timm.create_model(network, pretrained=True)
    first_layers = nn.Sequential(backbone.conv1, backbone.bn1, backbone.act1, backbone.maxpool, backbone.layer1).eval()
    pictures = torch.stack([torch.tensor(picture) for picture in load_sample_images().images]).permute(0, 3, 1, 2) / 255
    mean, deviation = (torch.tensor(backbone.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    with torch.no_grad():
        activations = first_layers((pictures - mean) / deviation)  # (pictures, channels, height, width)

    ica = torchml.fit(torchml.FastICA(16), activations, dim=1)  # every position is a row
    source_maps = torchml.nn.ICALayer.from_learner(ica, dim=1).eval()(activations)
    principal_maps = torchml.nn.WhiteningLayer.from_learner(ica.whitening, dim=1).eval()(activations)
    return {
        f"kurtosis of {name}": float(kurtosis(maps.transpose(0, 1).flatten(1), axis=1).mean())
        for name, maps in [("sources", source_maps), ("principal components", principal_maps)]
    }


if __name__ == "__main__":
    print(main())
