"""The cluster driver: an operator that keeps each study's log in Redis and runs its trials as Pods."""
