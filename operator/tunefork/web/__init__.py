"""Shows a study as a web page. `data` builds its JSON, `assets/` draws it, and `document` or `server` delivers it."""
