"""Converters from other tuners' files to a Study."""
