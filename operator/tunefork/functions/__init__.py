"""`tunefork.optimize`: a Python function as a study's program."""

from tunefork.errors import TuneforkError

try:
    import cloudpickle  # noqa: F401
    import tqdm  # noqa: F401
except ModuleNotFoundError as error:
    raise TuneforkError(f"tunefork.optimize needs {error.name}; run `pip install 'tunefork[optimize]'`") from None
