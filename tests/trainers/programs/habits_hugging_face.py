"""See habits.py."""

import itertools

import torch
import transformers

from tunefork_trial.huggingface import attach

inputs = torch.randn(16, 4, generator=torch.Generator().manual_seed(0))
rows = [{"inputs": row, "labels": row.sum()} for row in inputs]


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return itertools.cycle(rows)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))

    def forward(self, inputs, labels):
        outputs = self.network(inputs)[:, 0]
        return {"loss": (outputs - labels).square().mean(), "outputs": outputs}

    def total(self):
        return sum(each.sum().item() for each in self.parameters())


class Watch(transformers.TrainerCallback):
    """Notes what each optimiser step uses, and the weights after the last."""

    def __init__(self):
        self.seen = {"rates": [], "decays": []}

    def on_step_begin(self, args, state, control, optimizer, **others):
        self.seen["rates"].append(optimizer.param_groups[0]["lr"])
        self.seen["decays"].append(optimizer.param_groups[0]["weight_decay"])

    def on_step_end(self, args, state, control, model, **others):
        self.seen["final"] = model.total()


def train(lr=0.05, decay=0.1, patience=None, probe_at=None, stop_at=None, stream=False, twice=False, **arguments):
    if "deepspeed" in arguments:
        import deepspeed

        # On the CPU it would first spend a minute compiling this, which one rank has no use for.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    transformers.set_seed(0)
    model, watch = Model(), Watch()
    defaults = {"num_train_epochs": 3, "eval_strategy": "epoch", "save_strategy": "no", "use_cpu": True}
    quiet = {"report_to": [], "disable_tqdm": True}
    trainer = transformers.Trainer(
        model=model,
        args=transformers.TrainingArguments(
            "out", learning_rate=lr, weight_decay=decay, per_device_train_batch_size=4, **defaults | quiet | arguments
        ),
        train_dataset=Stream() if stream else rows,
        eval_dataset=rows[:4],
        compute_metrics=lambda _: {"weights": model.total(), "score": abs(trainer.state.global_step - 4)},
        callbacks=[watch, *([transformers.EarlyStoppingCallback(patience)] if patience else [])],
    )

    class Interfere(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            if state.global_step == probe_at:
                trainer.evaluate(rows[4:8], metric_key_prefix="probe")
            control.should_training_stop |= state.global_step == stop_at

    trainer.add_callback(Interfere())
    attach(trainer)
    trainer.train()
    if twice:
        trainer.train()
    return watch.seen | {"closing": trainer.evaluate()["eval_weights"], "version": transformers.__version__}
