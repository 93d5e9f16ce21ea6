"""`cloche bench`: the SDK timed beside the bare engine, in one run."""
