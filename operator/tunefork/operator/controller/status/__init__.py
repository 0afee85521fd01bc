"""Building and writing a Study's status and its Events."""
