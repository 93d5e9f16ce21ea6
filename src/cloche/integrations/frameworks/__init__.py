"""What the adapters for agent frameworks have in common."""
