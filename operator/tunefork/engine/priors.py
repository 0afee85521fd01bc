"""Selects the earlier trials for a warm start."""

import math
from contextlib import suppress

from tunefork.engine.events import Prior, PriorsLoaded
from tunefork.engine.lifecycle import COMPLETED, PRUNED
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError
from tunefork.plugins import StudySpec
from tunefork.spec.code_space import CodeSpace
from tunefork.spec.model import FieldError
from tunefork.spec.study import EarlierTrial

# Beyond this many, the latest are kept, along with the best.
MAX_PRIORS = 2000


def priors_from(earlier: StudyState, spec: StudySpec) -> PriorsLoaded:
    """The earlier trials that lie in this study's space. A fork is left out, since it trained at several points."""
    priors = []
    # If the earlier program asked for parameters that this Study does not declare, this one probably will too.
    space = CodeSpace(spec.space.declared) if earlier.space.is_in_code else spec.space
    chosen = dict.fromkeys(
        [*earlier.ranking.leaders(100), *earlier.index.paused.values(), *reversed(earlier.index.ended)]
    )
    for trial in chosen:
        values = {name: value for name, value in trial.values.items() if math.isfinite(value)}
        state = trial.state if trial.has_ended else PRUNED
        if state is COMPLETED and trial.earlier_max is not None:
            state = PRUNED
        try:
            params = space.check(trial.params)
        except FieldError:
            continue
        if trial.parent is None and (trial.losses is None or all(metric in values for metric in spec.metrics)):
            priors.append(Prior(params, state, values, trial.reached, trial.seconds))
    if not any(prior.values for prior in priors):
        raise SpecError(
            f"spec.warmStart.study: no trial of {earlier.name!r} lies in this study's space and reported "
            f"{', '.join(spec.metrics)}; the parameters must have the same names"
        )
    return PriorsLoaded(priors[:MAX_PRIORS])


def given_priors(trials: list[EarlierTrial], spec: StudySpec) -> PriorsLoaded:
    """Those of `warmStart.trials` that lie in this study's space and have every objective."""
    priors = []
    for trial in trials:
        with suppress(FieldError):
            if all(metric in trial.values for metric in spec.metrics):
                priors.append(Prior(spec.space.check(trial.params), COMPLETED, trial.values, spec.last_step or 1, 0))
    if not priors:
        raise SpecError(
            f"spec.warmStart.trials: none lies in this study's space and has {', '.join(spec.metrics)}; "
            "the parameters and the metrics must have the same names"
        )
    return PriorsLoaded(priors)
