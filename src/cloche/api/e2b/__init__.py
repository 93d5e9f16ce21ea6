"""E2B's API, for its own clients. docs/e2b.md says what differs."""

API, INSIDE = "/e2b", "/e2b-sandbox"
"""The prefixes of the API that manages sandboxes, and of the one that E2B has in each."""
