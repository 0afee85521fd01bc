"""Turns a study's state into what users see: in the terminal, on the page, in its status and from Python."""
