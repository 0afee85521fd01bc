"""The two plug-in interfaces, sampler and scheduler, and their views of a study."""

from tunefork.plugins.algorithm import AlgorithmState, Options
from tunefork.plugins.sampler import Sampler, Suggestion
from tunefork.plugins.scheduler import Capability, Continue, Decision, Fork, Pause, Prune, Resume, Scheduler
from tunefork.plugins.views import Losses, StudyView, TrialState, TrialView, Values
from tunefork.spec.space import Choice, Params, Range, Space
from tunefork.spec.study import StudySpec
from tunefork_sidecar.wire import Steps

__all__ = [
    "AlgorithmState",
    "Capability",
    "Choice",
    "Continue",
    "Decision",
    "Fork",
    "Losses",
    "Options",
    "Params",
    "Pause",
    "Prune",
    "Range",
    "Resume",
    "Sampler",
    "Scheduler",
    "Space",
    "Steps",
    "StudySpec",
    "StudyView",
    "Suggestion",
    "TrialState",
    "TrialView",
    "Values",
]
