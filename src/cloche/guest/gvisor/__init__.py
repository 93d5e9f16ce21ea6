"""The agent under gVisor, which lacks setuid, an out-of-memory killer and most of cgroups."""
