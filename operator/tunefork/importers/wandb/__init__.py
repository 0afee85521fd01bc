"""Converts a W&B sweep file to an equivalent Study.

`sweep` has W&B's schema. `convert` fills in a `Draft` with `space` and `command`. Each part keeps W&B's behaviour, adds
a note on how it differs, or raises SpecError. In a trial, `tunefork_trial.adapters.wandb_sweep` replaces the agent.
"""
