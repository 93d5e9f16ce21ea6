"""An image's files as a tree in memory. No name from an image is ever a path on the host."""
