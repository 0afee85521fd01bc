"""One check a module. Each gives its findings, None where it does not apply, or raises Inconclusive."""
