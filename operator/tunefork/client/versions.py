"""Compares the client's version with the operator's."""

import logging

from tunefork import __version__

# The last release whose operator does not serve its version.
UNVERSIONED = "0.1.0"


def warn_if_different(operator: str) -> None:
    """A patch release changes no field and no rule, so only the first two numbers are compared."""
    if operator.split(".")[:2] != __version__.split(".")[:2]:
        logging.getLogger("tunefork").warning(
            f"warning: this is Tunefork {__version__}, but the cluster's operator is {operator}. "
            "They may accept different Study fields and show different results. "
            "Upgrade the older of the two."
        )
