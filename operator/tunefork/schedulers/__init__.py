"""The built-in schedulers, one in each module. They register by entry point, as any plug-in does."""
