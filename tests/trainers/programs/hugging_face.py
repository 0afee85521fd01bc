"""A tiny BERT with dropout, shuffling and a warm-up, so that any state lost in a resume shows in its loss."""

import torch
import transformers
from unbroken import STEPS, run_trials

from tunefork_trial.huggingface import attach

tokens = torch.randint(10, (24, 4), generator=torch.Generator().manual_seed(0))
rows = [{"input_ids": row, "labels": row[0] % 2} for row in tokens]
config = transformers.BertConfig(
    vocab_size=10, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
)


class FollowSchedule(transformers.TrainerCallback):
    def __init__(self, schedule):
        self.schedule = schedule

    def on_epoch_begin(self, args, state, control, optimizer, lr_scheduler, **others):
        epoch = round(state.epoch or 0)
        if epoch and (params := self.schedule[epoch]) != self.schedule[epoch - 1]:
            lr_scheduler.base_lrs = [params["lr"]] * 2
            for group, rate in zip(optimizer.param_groups, lr_scheduler.get_lr(), strict=True):
                group["lr"] = rate
            optimizer.param_groups[0]["weight_decay"] = params["decay"]


def train(seed, schedule, prepare):
    arguments = transformers.TrainingArguments(
        learning_rate=schedule[0]["lr"],
        weight_decay=schedule[0]["decay"],
        warmup_steps=2,
        num_train_epochs=STEPS,
        per_device_train_batch_size=4,
        eval_strategy="epoch",
        eval_on_start=True,
        save_strategy="no",
        seed=seed,
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model_init=lambda: transformers.BertForSequenceClassification(config),
        args=arguments,
        train_dataset=rows[:16],
        eval_dataset={"other": rows[:4], "held_out": rows[16:]},
        callbacks=[FollowSchedule(schedule)],
    )
    prepare(trainer)
    trainer.train()
    losses = [entry["eval_held_out_loss"] for entry in trainer.state.log_history if "eval_held_out_loss" in entry]
    return losses[1:], trainer.model


if __name__ == "__main__":
    run_trials(train, attach)
