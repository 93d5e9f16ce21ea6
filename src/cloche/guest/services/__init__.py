"""Programs that run as commands, take the host's requests on standard input, and write events."""
