"""Takes YAML files, of which each overrides the settings of those before it."""

import sys
from collections import defaultdict
from pathlib import Path

import yaml
from model import train

config = defaultdict(dict)
for path in sys.argv[1:]:
    for section, settings in yaml.safe_load(Path(path).read_text()).items():
        config[section].update(settings)
train(**config["model"], **config["data"], **config["optimizer"])
