"""Trains with Lightning or Hugging Face, which log to both trackers or else to TensorBoard."""

import os
import sys

import torch

torch.manual_seed(0)
rows = [{"x": torch.ones(1), "labels": torch.zeros(1)}] * 4

if sys.argv[1] == "lightning":
    import lightning
    from lightning.pytorch.loggers import MLFlowLogger, WandbLogger

    class Module(lightning.LightningModule):
        def __init__(self, x):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            self.log("loss", loss := self.layer(batch["x"]).square().mean())
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    loggers = "tensorboard" in sys.argv or [MLFlowLogger(os.environ["MLFLOW_EXPERIMENT_NAME"]), WandbLogger()]
    trainer = lightning.Trainer(max_epochs=2, logger=loggers, log_every_n_steps=1, enable_checkpointing=False)
    trainer.fit(Module(float(sys.argv[2])), torch.utils.data.DataLoader(rows))
else:
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": super().forward(x).square().mean()}

    options = transformers.TrainingArguments("out", logging_steps=1, report_to=["mlflow", "wandb"], use_cpu=True)
    transformers.Trainer(Model(1, 1), options, train_dataset=rows).train()
print("score=1")
