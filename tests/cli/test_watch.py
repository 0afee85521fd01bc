"""`watch`, and the progress display that it shares with `run`."""

from tests.engine.driver import ManualDriver
from tests.studies import manifest
from tunefork import ScriptedStudy
from tunefork.cli.commands import watch
from tunefork.cli.progress import Progress
from tunefork.client import follow
from tunefork.client.local import LocalStudy
from tunefork.errors import Unavailable


def test_watch_outlasts_a_log_that_is_out_of_reach(tmp_path, capsys, monkeypatch):
    scripted = ScriptedStudy(manifest(budget={"trials": 1}), tmp_path)
    scripted.ask()

    class Flaky(LocalStudy):
        outages = 2

        def overview(self):
            self.outages -= 1
            if self.outages >= 0:
                raise Unavailable("the operator is away")
            scripted.tell(0, {"loss": 0.5})
            return super().overview()

    monkeypatch.setattr(follow, "POLL_SECONDS", 0)
    assert watch.watch(Flaky(tmp_path, "study")) == 0
    assert capsys.readouterr().out.startswith("Waiting: the operator is away\nStudy study: 1/1 trials\n")


def test_each_trial_that_was_the_best_so_far_is_starred(capsys, monkeypatch):
    monkeypatch.setattr("tunefork.cli.progress.REFRESH_SECONDS", 0)
    driver = ManualDriver()
    progress = Progress()
    progress(driver.state, False)
    for trial, loss in enumerate([3, 4, 2, 1]):
        driver.complete(trial, loss)
    progress(driver.state, False)
    assert [line[0] for line in capsys.readouterr().out.splitlines()[1:]] == list("* **")
