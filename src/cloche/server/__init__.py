"""The server as a process: its lock, its listeners, its start and its end."""
