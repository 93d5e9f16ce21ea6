"""Pulls, imports and builds users' images."""
