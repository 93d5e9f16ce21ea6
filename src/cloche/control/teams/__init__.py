"""Teams, their keys and their limits, and the one check that every request passes."""
