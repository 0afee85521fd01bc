"""What an edit changes in a Study, and which fields may change."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tunefork.spec.study import StudySpec

# These decide what a trial runs and how its metrics are read.
TEMPLATE_FIELDS = frozenset({"code", "metricsFrom", "template", "trainer"})
# Any other field would change the meaning of the trials so far, so it is fixed once the study begins.
EDITABLE = TEMPLATE_FIELDS.union(
    {"actions", "parameters", "spaceInCode", "trialRetries"},
    {"budget", "enqueue", "parallelism", "preload", "reusePods", "suspend", "trialTimeout", "ttlSecondsAfterFinished"},
)
# Of the fixed fields, these can still be corrected until a trial has a result. `resource.max` can always rise.
SCORING_FIELDS = frozenset({"constraints", "objectives", "resource", "scheduler"})


class Changes:
    """The top-level fields in which two specs differ, by kind. With no `old` spec, every field is new."""

    def __init__(self, old: StudySpec | None, new: StudySpec) -> None:
        before, after = old.to_json() if old else {}, new.to_json()
        self.fields = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        self.template = self.fields & TEMPLATE_FIELDS
        self.scoring = self.fields & SCORING_FIELDS
        self.fixed = sorted(self.fields - EDITABLE)
        self.space = self.fields & {"parameters", "spaceInCode"}
        self.needs_new_algorithms = bool(self.scoring or self.space)
        self.needs_new_workers = bool(self.template) or self.needs_new_algorithms
        self.raises_max = bool(old and old.unit == new.unit and 0 < (old.last_step or 0) < (new.last_step or 0))


def refusal(field: str, study: str) -> str:
    """Why a fixed field cannot be edited, and what to do instead."""
    since = "a trial has a result" if field in SCORING_FIELDS else "the study has begun"
    exception = ", except to raise its max" if field == "resource" else ""
    return (
        f"cannot change once {since}{exception}. Undo the change, or give the Study a new name and add "
        f"`warmStart: {{study: {study}}}` to learn from these trials"
    )
