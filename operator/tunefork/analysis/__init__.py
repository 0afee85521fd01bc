"""What a study's log says about it: each trial's story, which parameters matter, and what to change."""
