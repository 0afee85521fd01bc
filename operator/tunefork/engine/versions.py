"""Numbers the versions of a study's program, so that each run can say which one it ran."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tunefork.plugins import StudySpec
from tunefork.spec.study import short_digest

# The fields of a container that decide what it computes. Its resources, for one, do not.
_PROGRAM_FIELDS = ("image", "command", "args", "env", "envFrom", "workingDir")


@dataclass(frozen=True, slots=True)
class ReplacedCode:
    """The last version that had some code, and the study's spec then."""

    version: int
    spec_json: str


@dataclass(slots=True)
class Versions:
    """Version 1 is the program that the study began with."""

    # For each version, what it changed.
    changes: list[list[str]] = field(default_factory=lambda: [[]])
    # Whether a run was launched on the latest version. Until then, further changes are part of it.
    is_used: bool = False
    # In a local study, the digest of each source file of the program.
    files: dict[str, str] = field(default_factory=dict)
    # By digest: the code that newer code has replaced, and that the trials which began with it still run.
    replaced: dict[str, ReplacedCode] = field(default_factory=dict)

    def code_for(self, so_far: str | None, spec: StudySpec) -> str | None:
        """The code of a trial's next run, given what it has run so far."""
        return so_far if so_far in self.replaced else spec.code

    def use(self, code: str | None) -> int:
        """The version of a new run that has this code."""
        if code in self.replaced:
            return self.replaced[code].version
        self.is_used = True
        return len(self.changes)

    def spec_for(self, code: str | None) -> StudySpec | None:
        """Replaced code keeps the command that went with it, as it may not understand a later one."""
        return StudySpec.from_log(json.loads(self.replaced[code].spec_json)) if code in self.replaced else None

    def code_of_fork(self, code: str | None, changed: set[str]) -> str | None:
        """A fork runs its parent's code, unless it has changed a parameter which that code does not know."""
        spec = self.spec_for(code)
        return None if spec and not changed <= spec.space.by_name.keys() else code

    def observe_edit(self, old: StudySpec, new: StudySpec, *, has_failed: bool) -> None:
        before, after = _program(old), _program(new)
        changed = (name for name in _PROGRAM_FIELDS if before.get(name) != after.get(name))
        changes = [f"image {after.get(name)}" if name == "image" else f"{name} changed" for name in changed]
        if old.code != new.code:
            changes.append(f"code {short_digest(new.code)}" if new.code else "code removed")
            self._replace_code(old, new.code, is_fix=has_failed)
        self._add(changes)

    def _replace_code(self, old: StudySpec, new: str | None, *, is_fix: bool) -> None:
        """The code with which a study failed would make it fail again, so no trial keeps that."""
        if new is None or is_fix:
            self.replaced.clear()
            return
        self.replaced.pop(new, None)
        if old.code:
            last_used = len(self.changes) - (not self.is_used and len(self.changes) > 1)
            self.replaced[old.code] = ReplacedCode(last_used, json.dumps(old.to_json()))

    def observe_files(self, files: Mapping[str, str]) -> None:
        """A file that comes or goes is no change by itself, since the command or file that names it has changed."""
        self._add([f"{name} changed" for name, digest in files.items() if self.files.get(name, digest) != digest])
        self.files = dict(files)

    def _add(self, changes: list[str]) -> None:
        if changes and self.is_used:
            self.changes.append([])
            self.is_used = False
        if len(self.changes) > 1:
            self.changes[-1] += [change for change in changes if change not in self.changes[-1]]


def _program(spec: StudySpec) -> Mapping[str, Any]:
    return spec.trainer_container if spec.template else {}
