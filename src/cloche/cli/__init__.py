"""The command line. It is a client of the SDK."""
