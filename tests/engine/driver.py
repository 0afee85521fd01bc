"""Drives the engine by hand, one message at a time."""

from tests.studies import spec_of
from tunefork.engine import events
from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Edit, Lost
from tunefork_sidecar import wire


class ManualDriver:
    def __init__(self, **spec):
        self.given, self.now, self.log = spec, 0.0, []
        self.engine = Engine.open("study", spec_of(**spec), 0)
        self.state = self.engine.state
        self.step()

    def step(self, *inputs, after=0.0):
        self.now += after
        if entry := self.engine.step(self.now, inputs):
            self.log.append(events.encode(entry))

    def run_of(self, trial, replicate=0):
        run = self.state.trials[trial].replicates[replicate].run
        if run.started_at is None:
            self.step(wire.Started(run.number, 1, 0))
        return run

    def report(self, trial, step, loss, save=False, replicate=0, complete=True, last=False, counted=False, **others):
        run = self.run_of(trial, replicate)
        saved = run.saves + 1 if save else None
        metrics = others if loss is ... else {"loss": loss, **others}
        header = run.number, run.seq + 1, run.seconds_at(self.now)
        self.step(wire.Report(*header, step, metrics, saved, complete=complete, last=last, counted=counted))

    def exit(self, trial, code=0, replicate=0, **details):
        run = self.run_of(trial, replicate)
        self.step(wire.Exited(run.number, run.seq + 1, run.seconds_at(self.now), code, **details))

    def complete(self, trial, *losses):
        for step, loss in enumerate(losses, start=1):
            self.report(trial, step, loss)
        self.exit(trial)

    def evict(self, trial):
        self.step(Lost(self.run_of(trial).number, "evicted"))

    def edit(self, **changes):
        self.given |= changes
        self.step(Edit(spec_of(**self.given)))

    @property
    def states(self):
        return [trial.state.value for trial in self.state.trials]

    @property
    def best(self):
        return self.state.ranking.leaders(1)[0].number
