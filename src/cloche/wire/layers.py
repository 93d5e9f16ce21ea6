"""The pax keys of a layer: all that differs from an image. docs/formats.md has its format."""

DELETED, REPLACED, XATTR = "CLOCHE.deleted", "CLOCHE.replaced", "SCHILY.xattr."
KEPT_ATTRIBUTES = ("user.", "security.capability", "system.posix_acl_")

IN_MEMORY, ON_DISK = "/.cloche/agent/staged", "/.cloche-staged"
"""Where a build's guest keeps what it mounts for a step. Neither is ever in a layer."""

MOUNTS = "/.cloche/agent/mounts"
"""Holds a sandbox's volumes and host folders by number, whatever paths the user gave them."""
