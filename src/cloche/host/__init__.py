"""What is true on one machine: sandboxes, their output, templates, the pool and snapshots."""
