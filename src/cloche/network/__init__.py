"""The gateway: a sandbox's only way out. docs/network.md says what it does."""
