"""Passes a user's requests to the `tunefork run` that holds a study's log, as files in the study's folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tunefork.engine.events import ActionAnswered
from tunefork.engine.inputs import RaiseBudget, Request, SetSuspended
from tunefork.engine.state import StudyState
from tunefork.spec.actions import Action


class RequestFolder:
    """A request is the file `ID.request`. Once its answer is in the log, the driver replaces it with `ID.answer`."""

    def __init__(self, study: Path) -> None:
        self._path = study / "requests"
        self._taken: list[str] = []

    def send(self, request: Request) -> None:
        self._path.mkdir(exist_ok=True)
        fields = request.model_dump(exclude_none=True) if isinstance(request, Action) else request
        self._write(f"{request.id}.request", fields)

    def answer_to(self, request: Request) -> ActionAnswered | None:
        with suppress(FileNotFoundError):
            return msgspec.json.decode((self._path / f"{request.id}.answer").read_bytes(), type=ActionAnswered)
        return None

    def remove(self, request: Request) -> None:
        for suffix in ("request", "answer"):
            (self._path / f"{request.id}.{suffix}").unlink(missing_ok=True)

    def take(self) -> list[Request]:
        """The waiting requests. A file that is no request is left alone, so that it cannot stop the study."""
        requests: list[Request] = []
        for path in sorted(self._path.glob("*.request")):
            with suppress(OSError, ValueError, TypeError):
                request = _request(msgspec.json.decode(path.read_bytes(), type=dict))
                if request.id == path.stem:
                    requests.append(request)
        self._taken = [request.id for request in requests]
        return requests

    def answer(self, state: StudyState) -> None:
        """Call once the entry that handled the taken requests is in the log."""
        for id in self._taken:
            with suppress(OSError):  # It is answered again on the next pass.
                self._write(f"{id}.answer", state.answers[id])
                (self._path / f"{id}.request").unlink()
        self._taken = []

    def _write(self, name: str, content: object) -> None:
        draft = self._path / f".{name}.draft"
        draft.write_bytes(msgspec.json.encode(content))
        draft.rename(self._path / name)


def _request(fields: dict[str, Any]) -> Request:
    if "suspended" in fields:
        return msgspec.convert(fields, SetSuspended)
    return msgspec.convert(fields, RaiseBudget) if "limits" in fields else Action.model_validate(fields)
