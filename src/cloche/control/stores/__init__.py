"""The databases that a store can be in, and the way from one to the other."""
