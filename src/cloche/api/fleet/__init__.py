"""Gets each request to the server of a fleet that can answer it."""
