"""Starts the operator."""

import os

# Set before numpy loads. One study's sampler must not take every core from the others.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

from tunefork.operator.manager.main import main  # noqa: E402

main()
