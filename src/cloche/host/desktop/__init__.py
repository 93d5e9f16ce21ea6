"""A sandbox's screen and browser."""
