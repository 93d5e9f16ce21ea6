"""Carries the guest's traffic to the host's gateway. It decides nothing, and is not trusted."""
