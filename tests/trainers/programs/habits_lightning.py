"""See habits.py."""

import torch

from tunefork_trial.lightning import attach

inputs = torch.randn(16, 4, generator=torch.Generator().manual_seed(0))


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(inputs)


def train(lightning, lr=0.05, decay=0.1, patience=None, keep_best=False, stream=False, twice=False, **arguments):
    seen = {"rates": [], "decays": []}

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))

        def total(self):
            return sum(each.sum().item() for each in self.parameters())

        def training_step(self, batch):
            (group,) = self.trainer.optimizers[0].param_groups
            seen["rates"].append(group["lr"])
            seen["decays"].append(group["weight_decay"])
            return (self.network(batch)[:, 0] - batch.sum(1)).square().mean()

        def validation_step(self, batch):
            self.log_dict({"weights": self.total(), "score": abs(self.global_step - 4.0)}, batch_size=1)

        def on_train_end(self):
            seen["final"] = self.total()

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr, weight_decay=decay)
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.8, patience=0)
            return [optimizer], [{"scheduler": plateau, "monitor": "score", "strict": False}]

    lightning.seed_everything(0)
    callbacks = [lightning.callbacks.EarlyStopping("score", patience=patience)] if patience else []
    callbacks += [lightning.callbacks.ModelCheckpoint(monitor="score")] if keep_best else []
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        callbacks=callbacks, enable_checkpointing=keep_best, **{"max_epochs": 3} | quiet | arguments
    )
    attach(trainer)
    module, loader = Module(), torch.utils.data.DataLoader
    batches = loader(Stream(), batch_size=4) if stream else loader(inputs, batch_size=4, shuffle=True)
    trainer.fit(module, batches, loader(inputs[:4], batch_size=4))
    if twice:
        trainer.fit_loop.max_epochs += 1
        trainer.fit(module, batches, loader(inputs[:4], batch_size=4))
    (closing,) = trainer.validate(module, [0], ckpt_path="best" if keep_best else None, verbose=False)
    return seen | {"closing": closing["weights"], "version": lightning.__version__}
