"""What the operator keeps in Redis for each study."""
