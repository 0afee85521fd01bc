"""Where a trainer's metrics are read, and how."""

import posixpath
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from tunefork.errors import suggestion
from tunefork.spec.model import FieldError, Model
from tunefork.spec.placeholders import RUN_PLACEHOLDER, listed, run_values
from tunefork_sidecar.output.patterns import Pattern
from tunefork_sidecar.wire import TRIAL_DIR, Value

if TYPE_CHECKING:
    from tunefork.spec.study import StudySpec

_NUMBER, _SEED = "${trial.number}", "${trial.seed}"
_OWN_VOLUMES = {"emptyDir", "ephemeral"}


def _compiles(source: str) -> str:
    Pattern(source)
    return source


def _check_placeholders(path: str) -> None:
    if re.search(r"\$[{(]", RUN_PLACEHOLDER.sub("", path)):
        raise ValueError(f"only {listed(run_values())} are replaced here")


Text = Annotated[str, Field(min_length=1, max_length=1024)]


class MetricsFrom(Model):
    """Where and how to read the metrics of a trainer that does not use the trial client."""

    file: Text | None = None
    """A file of text or JSON lines to read instead of the trainer's output. The path is in the trainer's container, and
    may use the template's placeholders, except ${params.NAME}."""
    patterns: Annotated[list[Annotated[Text, AfterValidator(_compiles)]], Field(max_length=16)] = []
    """RE2 regular expressions to use instead of the built-in parser. Each has one group (the objective's value), two
    groups (a name and its value), or groups that are named after metrics."""
    tensorboard: Text | None = None
    """A folder of TensorBoard event files to read instead of the trainer's output. A metric is a scalar's tag, or
    subfolder/tag. The path is in the trainer's container, and may use the same placeholders as `file`."""

    @field_validator("file")
    @classmethod
    def _is_a_file(cls, file: str) -> str:
        _check_placeholders(file)
        if not file.isprintable() or file.rpartition("/")[2] in ("", ".", ".."):
            raise ValueError(f"should be the path of a file, but is {file!r:.80}")
        if file.startswith(("/dev/std", "/dev/fd/", "/proc/")):
            raise ValueError("should be an ordinary file; leave it out to read the trainer's output")
        return file

    @field_validator("tensorboard")
    @classmethod
    def _is_a_folder(cls, folder: str) -> str:
        _check_placeholders(folder)
        if not folder.isprintable() or "://" in folder or folder.startswith("~") or not folder.strip("/"):
            raise ValueError(f"should be the path of a folder in the trainer's container, but is {folder!r:.80}")
        return folder

    @property
    def _path(self) -> str:
        return self.file or self.tensorboard or ""

    def file_of(self, run: Mapping[str, Value]) -> str:
        """The file, or TensorBoard's folder, or else nothing."""
        return RUN_PLACEHOLDER.sub(lambda found: str(run[found[1]]), self._path)

    def lacking_placeholder(self, spec: StudySpec) -> str | None:
        """The placeholder that the path lacks, if runs that share a folder would write to the same place."""
        if not self._path or TRIAL_DIR in self._path or spec.parallelism == 1:
            return None
        needed = [_NUMBER, _SEED] if spec.seeds > 1 else [_NUMBER]
        return next((each for each in needed if each not in self._path), None)

    def sharing(self, spec: StudySpec) -> Literal["nowhere", "locally", "everywhere"]:
        """Where parallel trials have the same path."""
        if not self.lacking_placeholder(spec):
            return "nowhere"
        return "everywhere" if self._shared_volume(spec) else "locally"

    def check_against(self, spec: StudySpec) -> None:
        if self.tensorboard and (self.file or self.patterns):
            raise FieldError("metricsFrom.tensorboard", "cannot be used with `file` or `patterns`; remove one of them")
        if TRIAL_DIR in self._path and not spec.uses_trial_dir:
            field = "metricsFrom.file" if self.file else "metricsFrom.tensorboard"
            raise FieldError(field, f"the trainer is never given {TRIAL_DIR}; put it in its command too")
        patterns = [Pattern(source) for source in self.patterns]
        if len(spec.metrics) > 1 and any(pattern.is_unnamed for pattern in patterns):
            raise FieldError("metricsFrom.patterns", "with several objectives, name each group: (?P<loss>...)")
        if patterns and all(pattern.named and not pattern.pair for pattern in patterns):
            groups = {name for pattern in patterns for name in pattern.named}
            for metric in (each for each in spec.required_metrics if each not in groups):
                raise FieldError("metricsFrom.patterns", f"no group is named {metric}; {suggestion(metric, groups)}")
        if self.file and (lacking := self.lacking_placeholder(spec)) and (volume := self._shared_volume(spec)):
            message = f"parallel trials would share it, on the volume {volume}; put {lacking} in its path"
            raise FieldError("metricsFrom.file", message)

    def _shared_volume(self, spec: StudySpec) -> str | None:
        if spec.template is None:
            return None
        try:
            trainer = spec.trainer_container
            path = posixpath.normpath(posixpath.join(trainer.get("workingDir") or "", self._path))
            mounts = sorted(trainer.get("volumeMounts") or [], key=lambda each: -len(each["mountPath"]))
            mount = next(each for each in mounts if f"{path}/".startswith(posixpath.join(each["mountPath"], "")))
            volume = next(each for each in spec.template["spec"]["volumes"] if each["name"] == mount["name"])
        except StopIteration, KeyError, TypeError:
            return None  # The API server reports a template of the wrong shape.
        is_own = "subPathExpr" in mount or _OWN_VOLUMES & volume.keys() or len(volume) == 1
        return None if is_own else str(volume["name"])
