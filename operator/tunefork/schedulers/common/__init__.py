"""Code that several schedulers share."""
