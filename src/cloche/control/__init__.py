"""What should be true: names, teams, keys and lifecycles, kept in the store."""
