"""The gVisor engine: runsc, with no gofer, no network and no access to host files."""
