"""Starts the shared page."""

from tunefork.web.server.shared import main

main()
