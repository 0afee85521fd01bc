"""Generates the chart's version, and the reference page that lists its values."""

import re
from pathlib import Path

from tunefork import __version__

_VALUES_PAGE = """# Chart values

These are the chart's settings and their defaults, from `charts/tunefork/values.yaml`.
[Install on Kubernetes](../how-to/install.md) and [Install for many teams](../how-to/many-teams.md) have examples.

```yaml
%s```
"""


def chart_metadata(chart: Path) -> str:
    """Chart.yaml, with the package's version as its own and as the image's default tag."""
    return re.sub(r"(?m)^(version|appVersion): .*", rf"\1: {__version__}", (chart / "Chart.yaml").read_text())


def chart_values(chart: Path) -> str:
    return _VALUES_PAGE % (chart / "values.yaml").read_text()
