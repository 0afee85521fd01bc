"""The operator, which keeps each study's log in Redis and runs its trials as Pods.

`manager` is the process and its watches, `controller` drives one Study, and `resources` has the pure functions that
build and read Kubernetes objects. To add a reason for a Pod to wait, see `resources/wait_reasons.py`.
"""
