"""The host-guest protocol, without I/O. docs/protocol.md describes it."""
