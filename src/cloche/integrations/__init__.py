"""Other protocols and frameworks, on top of the SDK."""
