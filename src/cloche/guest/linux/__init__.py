"""The agent as the first process of a Linux kernel of its own."""
