"""The agent: process 1 of every sandbox. It uses the standard library and wire/ only.

Every page that the agent has touched is copied by every restore, so heavy modules (typing,
tarfile, shutil) are imported for the type checker alone, or where they are needed.
"""
