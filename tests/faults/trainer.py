"""Its weights are the steps that it has trained, and it numbers its reports, so that a loss or a repeat shows."""

import json
import time

from tunefork_trial import trials

STEPS = 8

if __name__ == "__main__":
    for trial in trials():
        with trial:
            steps = json.loads((trial.checkpoint / "steps").read_text()) if trial.checkpoint else []
            for serial, step in enumerate(range(trial.step + 1, STEPS + 1), start=1):
                time.sleep(0.5)
                steps.append(step)
                metrics = {"loss": trial.params["x"] + 1 / step, "serial": serial}
                metrics["unbroken"] = steps == list(range(1, step + 1))
                trial.report(step, metrics, save=lambda folder, steps=steps: (folder / "steps").write_text(str(steps)))
