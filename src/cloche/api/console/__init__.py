"""The console: a page that calls the REST API, as any client does."""
