"""What a sandbox may reach, without I/O."""
