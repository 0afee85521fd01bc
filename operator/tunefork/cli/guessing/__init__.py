"""Guesses a Study from a training command, for `init`."""
