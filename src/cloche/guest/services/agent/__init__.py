"""A coding agent, driven by version 1 of the Agent Client Protocol."""
