"""The operator's process: its watches, its HTTP server, and a controller for each Study."""
