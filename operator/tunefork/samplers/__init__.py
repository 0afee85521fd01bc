"""The built-in samplers, one in each module. They register by entry point, as any plug-in does."""
