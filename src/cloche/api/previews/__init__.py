"""Preview URLs: HTTP from outside to a sandbox's port, on an origin of that port's own."""
