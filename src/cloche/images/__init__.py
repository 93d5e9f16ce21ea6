"""Fetches engines and packages from Debian, and builds root images."""
