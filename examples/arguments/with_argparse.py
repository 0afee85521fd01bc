"""Takes a list, an option that may be left out, and an on/off flag."""

import argparse

from model import train

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--layers", type=int, nargs="+", default=[64])
parser.add_argument("--batch-size", type=int)
parser.add_argument("--scale", action="store_true")
train(**vars(parser.parse_args()))
