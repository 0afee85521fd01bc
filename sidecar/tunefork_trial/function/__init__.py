"""What runs the function of `tunefork.optimize` in a worker."""

from tunefork_trial.function.trial import FunctionTrial

__all__ = ["FunctionTrial"]
