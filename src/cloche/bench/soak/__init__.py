"""Hours of mixed use in a short time, with hostile guests among the sandboxes."""
