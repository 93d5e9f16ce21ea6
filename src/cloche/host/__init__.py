"""What is true on one machine: sandboxes, their output, images, pools and snapshots."""
