"""What is written down about teams: their usage, its cost, and the audit log."""
