"""The sidecar container's command. With the argument `install`, it only installs the launcher."""

import sys
from pathlib import Path

from tunefork_sidecar.pod import HOME
from tunefork_sidecar.pod.install import install

# The trainer's container waits for this, so it comes before the slow imports.
install(Path(HOME), Path("/bin/busybox"))

if sys.argv[1:] != ["install"]:
    # redis-py would load numpy for vector search, which costs 14 MiB in every Pod.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    from tunefork_sidecar.pod.sidecar import main

    main()
