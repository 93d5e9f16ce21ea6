"""The secret broker: puts real values in requests, and takes them out of replies."""
