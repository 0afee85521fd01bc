"""Optuna and Syne Tune, through their own ask-and-tell interfaces, on a simulated clock."""

import heapq
import math
from datetime import datetime
from itertools import count

import numpy as np

from benchmarks.gpu_time.task import Report, Setting, Task
from tunefork.plugins import Choice
from tunefork.spec.space import is_active


def run_peer(peer, task: Task, seed: int, setting: Setting, budget: float) -> list[Report]:
    """`peer.ask()` gives a trial and its parameters, and `peer.tell(trial, report)` whether it goes on."""
    numbers, reports, due = count(), [], []

    def start(now):
        trial, params = peer.ask()
        seconds, scores = task.train(params, seed)
        times = now + setting.switch * task.step_seconds + np.cumsum(seconds)
        heapq.heappush(due, (times[0], next(numbers), 1, trial, times, scores))

    for _ in range(setting.workers):
        start(0.0)
    while (cost := due[0][0] * setting.workers / task.full_seconds) <= budget:
        now, number, step, trial, times, scores = heapq.heappop(due)
        reports.append(Report(float(cost), number, step, float(scores[step - 1]), step == len(scores)))
        if peer.tell(trial, reports[-1]) and step < len(scores):
            heapq.heappush(due, (times[step], number, step + 1, trial, times, scores))
        else:
            start(now)
    return reports


class Optuna:
    def __init__(self, sampler: str, pruner: str, task: Task, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruners = {
            "median": optuna.pruners.MedianPruner(),
            # Left to itself it settles on 1 too, but prunes nothing until a trial has completed.
            "asha": optuna.pruners.SuccessiveHalvingPruner(min_resource=1),
            "hyperband": optuna.pruners.HyperbandPruner(min_resource=1, max_resource=task.steps),
            "none": optuna.pruners.NopPruner(),
        }
        self._study = optuna.create_study(
            study_name=f"seed-{seed}",  # Hyperband draws brackets from the name.
            direction=task.direction,
            sampler=getattr(optuna.samplers, sampler)(seed=seed),
            pruner=pruners[pruner],
        )
        self._task, self._pruned = task, optuna.trial.TrialState.PRUNED

    def ask(self):
        trial = self._study.ask()
        self._task.suggest(trial)
        return trial, trial.params

    def tell(self, trial, report: Report) -> bool:
        trial.report(score := report.score, report.step)
        if report.is_last and math.isfinite(score):
            self._study.tell(trial, score)
        elif not math.isfinite(score) or trial.should_prune():
            self._study.tell(trial, state=self._pruned)
        else:
            return True
        return False


class SyneTune:
    def __init__(self, task: Task, seed: int) -> None:
        from syne_tune import config_space
        from syne_tune.optimizer.baselines import ASHACQR

        from benchmarks.gpu_time import quick_syne_tune

        quick_syne_tune.install()

        def domain(each):
            if isinstance(each, Choice):
                return config_space.choice(list(each.choices))
            if each.whole:
                return (config_space.lograndint if each.log else config_space.randint)(int(each.low), int(each.high))
            return (config_space.loguniform if each.log else config_space.uniform)(each.low, each.high)

        np.random.seed(seed)  # It also draws from the global generator.
        domains = {each.name: domain(each) for each in task.space.dimensions}
        self._scheduler = ASHACQR(domains, "score", "step", task.steps, do_minimize=task.sign > 0, random_seed=seed)
        self._task, self._numbers = task, count()

    def ask(self):
        from syne_tune.backend.trial_status import Trial

        trial = Trial(next(self._numbers), self._scheduler.suggest().config, datetime.min)
        self._scheduler.on_trial_add(trial)
        active = [each.name for each in self._task.space.dimensions if is_active(each, trial.config)]
        return trial, {name: trial.config[name] for name in active}

    def tell(self, trial, report: Report) -> bool:
        if not math.isfinite(report.score):
            self._scheduler.on_trial_error(trial)
            return False
        return self._scheduler.on_trial_result(trial, {"score": report.score, "step": report.step}) == "CONTINUE"
