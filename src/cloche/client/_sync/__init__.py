# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""One form of the SDK. `cloche/__init__.py` names what is public."""
