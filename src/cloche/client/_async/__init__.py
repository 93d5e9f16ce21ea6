"""One form of the SDK. `cloche/__init__.py` names what is public."""
