"""What one call of `optimize` does in the same way here and on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tunefork.client.study import NoResult, StopStudy, Study, StudyFailed
from tunefork.engine.budget import trials_counted
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.errors import SpecError
from tunefork.functions import manifest
from tunefork.functions.manifest import Json
from tunefork.functions.pickling import PickledFunction
from tunefork.functions.progress import Progress, failure_text
from tunefork.results import summary
from tunefork.results.formatting import format_pairs
from tunefork.results.trials import TrialResult
from tunefork.spec.study import StudySpec

Callback = Callable[[Study, TrialResult], object]
OnChange = Literal["error", "continue", "restart"]


@dataclass
class Call:
    name: str
    # The spec as it is submitted, and as parsed.
    fields: Json
    spec: StudySpec
    function: PickledFunction
    on_change: OnChange
    callbacks: Sequence[Callback]
    progress: Progress
    # How many of the study's ended trials have been seen.
    _seen: int = 0

    def meet(self, stored: StudyState) -> Literal["continue", "restart"]:
        """Decides what becomes of an existing study of this name."""
        changed = manifest.what_differs(stored.spec, self.spec)
        has_results = any(trial.losses for trial in stored.trials)
        if changed and self.on_change == "restart":
            return "restart"
        if changed and self.on_change == "error" and (has_results or not stored.spec.function_digest):
            detail = ", or different data in its variables" * (changed == "function")
            raise SpecError(
                f"the study {self.name} was begun with a different {changed}{detail}. Give another `name`, or "
                'on_change="restart" to set its trials aside, or on_change="continue" to keep them beside the new ones'
            )
        self._seen = len(stored.index.ended)
        self.progress.say(f"{self.name} already has {summary.progress(stored)}, which are kept.")
        return "continue"

    def newly_ended(self, state: StudyState) -> list[Trial]:
        ended, self._seen = state.index.ended[self._seen :], len(state.index.ended)
        for trial in ended:
            self.progress.on_trial_end(trial)
        return ended

    def run_callbacks(self, study: Study, trials: Sequence[TrialResult]) -> bool:
        """Returns whether one of them has asked to stop."""
        must_stop = False
        for trial in trials:
            for callback in self.callbacks:
                try:
                    callback(study, trial)
                except StopStudy:
                    must_stop = True
        return must_stop

    def without_new_trials(self, state: StudyState) -> Json:
        """The budget under which the trials that have begun are the last."""
        return {**self.fields["budget"], "trials": max(trials_counted(state), 1)}

    def check_outcome(self, state: StudyState) -> None:
        if state.outcome is None or state.outcome.succeeded:
            return
        message = state.outcome.message
        if (trial := state.failures.last) and (summary := message.partition(f". Trial {trial.number}: "))[1]:
            message = f"{summary[0]}. Trial {trial.number}, with {format_pairs(trial.params)}:\n{failure_text(trial)}"
        message = f"{self.name} failed: {message}"
        raise NoResult(message, self.name) if state.outcome.reason == "NoResult" else StudyFailed(message)

    def say_stopped(self, place: str) -> None:
        self.progress.say(f"Stopped. Make the same call to go on, or read it: tunefork.Study({self.name!r}, {place})")
