"""The `nop` scheduler."""

from tunefork.plugins import Capability, Continue, Decision, Scheduler, Steps, StudyView, TrialView, Values


class Nop(Scheduler):
    """Lets every trial run to its end."""

    capabilities = frozenset({Capability.SEEDS, Capability.ASK_TELL})
    decision_steps = Steps()

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        return Continue()
