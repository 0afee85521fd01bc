"""A tiny network with dropout, shuffling and a plateau schedule, so that any state lost in a resume shows."""

import lightning
import torch
from unbroken import STEPS, run_trials

from tunefork_trial.lightning import attach

inputs = torch.randn(24, 4, generator=torch.Generator().manual_seed(0))


class Module(lightning.LightningModule):
    def __init__(self, schedule):
        super().__init__()
        self.schedule, self.losses = schedule, []
        self.network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))

    def training_step(self, batch):
        return (self.network(batch)[:, 0] - batch.sum(1)).square().mean()

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch), sync_dist=True)
        self.log("rank", float(self.global_rank))

    def on_train_epoch_start(self):
        before, params = self.schedule[max(self.current_epoch - 1, 0)], self.schedule[self.current_epoch]
        if params != before:
            (group,) = self.trainer.optimizers[0].param_groups
            group.update(lr=group["lr"] * params["lr"] / before["lr"], weight_decay=params["decay"])

    def on_train_epoch_end(self):
        self.losses.append(self.trainer.callback_metrics["val_loss"].item())

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.schedule[0]["lr"], weight_decay=self.schedule[0]["decay"])
        # No epoch counts as better, so the rate falls at each.
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.8, patience=0, threshold=0.99)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, "monitor": "val_loss"}}


def train(seed, schedule, prepare):
    lightning.seed_everything(seed, verbose=False)
    module = Module(schedule)
    trainer = lightning.Trainer(
        max_epochs=STEPS,
        devices=2,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    prepare(trainer)
    loader = torch.utils.data.DataLoader
    trainer.fit(module, loader(inputs[:16], batch_size=4, shuffle=True), loader(inputs[16:], batch_size=4))
    return module.losses, module


if __name__ == "__main__":
    run_trials(train, attach)
