"""Shows studies as a web page.

`feed` builds a study's JSON, and `server` or a report delivers it. `assets/` holds the page's script, which is built
from the repository's `web/` folder.
"""
