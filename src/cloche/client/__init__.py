"""The SDK. _async/ is the source, and scripts/make_sync.py derives _sync/ from it."""
