"""E2B's API, for its own clients. docs/e2b.md says what differs."""
