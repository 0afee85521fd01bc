"""Turns a Katib Experiment into the Study that means the same.

`experiment` is Katib's own shape, closed so that no field goes unread. `convert` fills in a `Draft` with one
function for each part, and each part either keeps Katib's meaning, notes how it differs, or refuses.
"""

from tunefork.importers.katib.convert import Imported, import_file

__all__ = ["Imported", "import_file"]
