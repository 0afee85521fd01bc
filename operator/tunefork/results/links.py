"""The links from a trial to its runs in MLflow and W&B, which its trainer records as attributes."""

import re
from collections.abc import Mapping
from typing import Any

_TRACKERS = {"mlflow": "MLflow", "wandb": "W&B"}
_KEY = re.compile(r"(mlflow|wandb)\.url(?:\.seed([0-9]+))?")
# A program may set any attribute. Printable ASCII with no space or quote is safe in a terminal and in a page.
_URL = re.compile(r"https?://[\w.:\[\]-]+(?:[/?#][\w!#$%&()*+,./:;=?@\[\]~-]*)?", re.ASCII)


def tracker_links(attributes: Mapping[str, Any]) -> dict[str, str]:
    """Each link by its label, such as "MLflow" or "W&B, seed 3". Anything but an http or https URL is left out."""
    links = {}
    for key, url in attributes.items():
        if (found := _KEY.fullmatch(key)) and isinstance(url, str) and _URL.fullmatch(url):
            links[_TRACKERS[found[1]] + (f", seed {found[2]}" if found[2] else "")] = url
    return links
