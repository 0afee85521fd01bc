"""Creating, observing and deleting a study's trial Pods. `resources/wait_reasons.py` says why one waits."""
