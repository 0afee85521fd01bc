import json

import pytest
import torch
from torch.optim import lr_scheduler

from tunefork_trial.learning_rate import apply_fork, scale_learning_rate, settings_of

SCHEDULES = {
    "step": lambda optimizer, rates: lr_scheduler.StepLR(optimizer, 3),
    "cosine": lambda optimizer, rates: lr_scheduler.CosineAnnealingLR(optimizer, 12),
    "one cycle": lambda optimizer, rates: lr_scheduler.OneCycleLR(optimizer, rates, total_steps=20),
    "warm-up": lambda optimizer, rates: lr_scheduler.SequentialLR(
        optimizer, [lr_scheduler.LinearLR(optimizer, total_iters=7), lr_scheduler.ExponentialLR(optimizer, 0.9)], [7]
    ),
}


@pytest.mark.parametrize("kind", SCHEDULES)
def test_a_restored_optimiser_goes_on_as_if_it_had_always_had_the_new_rate(kind):
    def build(rate):
        rates = [rate, rate / 10]
        optimizer = torch.optim.Adam([{"params": [torch.zeros(1, requires_grad=True)], "lr": each} for each in rates])
        return optimizer, SCHEDULES[kind](optimizer, rates)

    def train(optimizer, schedule, steps):
        rates = []
        for _ in range(steps):
            rates += [group["lr"] for group in optimizer.param_groups]
            optimizer.step()
            schedule.step()
        return rates

    parent, child = build(0.1), build(0.12)
    train(*parent, 5)
    for restored, saved in zip(child, parent, strict=True):
        restored.load_state_dict(saved.state_dict())
    scale_learning_rate(*child, old=0.1, new=0.12)
    assert train(*child, 5) == pytest.approx(train(*build(0.12), 10)[10:])


def test_a_fork_changes_what_the_program_now_builds_differently_and_keeps_the_rest():
    def build(head_rate, decay, beta, gamma):
        groups = [{"params": [torch.zeros(1, requires_grad=True)], "lr": rate} for rate in (0.1, head_rate)]
        optimizer = torch.optim.AdamW(groups, weight_decay=decay, betas=(beta, 0.99))
        schedule = lr_scheduler.ExponentialLR(optimizer, gamma)
        return optimizer, schedule, json.loads(json.dumps(settings_of(optimizer, [schedule])))

    (*parent, old), (optimizer, schedule, new) = build(1, 0.1, 0.9, 0.5), build(3, 0.2, 0.8, 0.1)
    for saved in parent:
        saved.step()
    for restored, saved in zip((optimizer, schedule), parent, strict=True):
        restored.load_state_dict(saved.state_dict())
    apply_fork(optimizer, [schedule], old, new)
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([0.05, 1.5])
    assert {(group["weight_decay"], group["betas"]) for group in optimizer.param_groups} == {(0.2, (0.8, 0.99))}
    assert (schedule.gamma, schedule.last_epoch) == (0.1, 1)
