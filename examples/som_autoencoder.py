"""An autoencoder whose codes lie on a map, in your own LightningModule: `python examples/som_autoencoder.py`."""

import pytorch_lightning as pl
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader

import torchml


class Autoencoder(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 16))
        self.som = torchml.nn.SOMLayer(16, (8, 8))
        self.decoder = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64))

    def forward(self, x):
        quantized, units, commitment = self.som(self.encoder(x))
        return self.decoder(quantized), units, commitment

    def training_step(self, x):
        decoded, _, commitment = self(x)
        return nn.functional.mse_loss(decoded, x) + commitment

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 3e-3)


def main():
    torch.manual_seed(0)
    digits = torch.tensor(load_digits().data / 16).float()
    model = Autoencoder()
    trainer = pl.Trainer(max_epochs=30, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(model, DataLoader(digits, batch_size=128, shuffle=True))

    with torch.no_grad():
        decoded, units, _ = model.eval()(digits)
        return {
            "variance left": float((decoded - digits).square().mean() / digits.var(0).mean()),
            "units in use": len(units.unique()) / 64,
            "topographic error": model.som.topographic_error(model.encoder(digits)),
        }


if __name__ == "__main__":
    print(main())
