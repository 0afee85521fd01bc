"""An Optuna storage that reads its trials from a Tunefork study's log."""

from collections.abc import Container
from typing import Any, NoReturn

from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tunefork.optuna.export import TrialReader, directions_of
from tunefork.results.source import Source


class LogStorage(InMemoryStorage):
    """It holds one study, and cannot be written to. A trial's ID is its number."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._reader, self._directions = TrialReader(source), directions_of(source.read().spec)

    def get_study_id_from_name(self, study_name: str) -> int:
        return 0

    def get_study_directions(self, study_id: int) -> list[StudyDirection]:
        return self._directions

    def get_study_user_attrs(self, study_id: int) -> dict[str, Any]:
        return {}

    get_study_system_attrs = get_study_user_attrs

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [trial for trial in self._reader.all() if states is None or trial.state in states]

    def get_trial(self, trial_id: int) -> FrozenTrial:
        return self._reader.one(trial_id)

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        return BaseStorage.get_best_trial(self, study_id)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(
            "Tunefork does not support changing a study through Optuna's `ask`, `tell`, `add_trial`, `set_user_attr` "
            "or `set_metric_names`. Change a copy from `study.to_optuna()`, or use `tunefork.ScriptedStudy` for ask "
            "and tell."
        )

    create_new_trial = get_trial_id_from_study_id_trial_number = _refuse
    set_study_user_attr = set_study_system_attr = set_trial_user_attr = set_trial_system_attr = _refuse
