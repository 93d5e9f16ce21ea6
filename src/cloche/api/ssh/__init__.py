"""An SSH server on the host, whose sessions and forwards happen inside a sandbox."""
