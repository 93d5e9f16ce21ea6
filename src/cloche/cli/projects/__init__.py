"""A folder that an agent works on: sent to a sandbox, and its changes brought back."""
