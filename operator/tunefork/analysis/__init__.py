"""Explains a study from its log: each trial's history, which parameters matter, and what to change."""
