"""A study as users see it: in the terminal, on the page, in the Study's status and from Python."""
