"""What the operator keeps in Redis."""
