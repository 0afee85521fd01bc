"""Its one weight counts the batches. It validates at every second, gets SIGTERM at the fifth, and stops early."""

import os
import signal

import lightning
import torch

from tunefork_trial.lightning import attach


class Counter(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def training_step(self, batch):
        if self.weight == 4:
            os.kill(os.getpid(), signal.SIGTERM)
        return -self.weight

    def validation_step(self, batch):
        self.log_dict({"loss": 1.0, "batches": self.weight}, batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1)


trainer = lightning.Trainer(
    max_epochs=10,
    val_check_interval=2,
    callbacks=[lightning.pytorch.callbacks.EarlyStopping("loss", patience=5)],
    logger=False,
    enable_checkpointing=False,
)
attach(trainer)
trainer.fit(Counter(), [0] * 4, [0])
trainer.validate(trainer.lightning_module, [0])
