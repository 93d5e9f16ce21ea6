"""A context: one interpreter, and the pieces of code that it runs in turn."""
