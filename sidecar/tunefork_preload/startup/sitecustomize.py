"""Python imports this before it runs any program of a trial. It hands over to `tunefork_preload`, and hides itself.

A trial may start a Python of any age, so this file has no syntax that Python 2 lacks.
"""

import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if folder != _here]

# Ours hides any other sitecustomize, such as Debian's.
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)

_preloads = "TUNEFORK_PRELOAD" in os.environ
if sys.version_info >= (3, 8):  # noqa: UP036
    __import__("tunefork_preload.adapters").adapters.watch_imports()
    if _preloads:
        _before = set(sys.modules)
        from tunefork_preload.start import start

        # The program's folder is not on sys.path yet, and may hold a module with the name of one that we imported.
        for _name in set(sys.modules) - _before - set(sys.builtin_module_names):
            del sys.modules[_name]
        start()
elif _preloads:
    sys.stderr.write("tunefork: preload: this is a cold start, because preload needs Python 3.8 or later.\n")
