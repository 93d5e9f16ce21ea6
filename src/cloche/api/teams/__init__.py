"""Routes for teams, keys, sessions, usage, the audit log and monitoring."""
