"""Engines boot, checkpoint, restore and destroy machines, and hand over a byte channel."""
