"""The MCP server. The official SDK is slow to import, so settings.py and door.py do without."""
