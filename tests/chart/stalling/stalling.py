import time

from tunefork import Sampler, Suggestion


class Stalling(Sampler):
    """Its second suggestion outlasts any test."""

    def suggest(self, study, rng):
        time.sleep(3600 * study.draws)
        return Suggestion({"x": 0.5})
