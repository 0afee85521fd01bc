"""A study as a web page: `data` says what it shows, `assets/` draws it, and `document` or `server` delivers it."""
