"""One check a module. Its `check` returns findings, or None if it does not apply, or raises Inconclusive."""
