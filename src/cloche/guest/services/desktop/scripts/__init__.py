"""These run as source, on the image's Python, so a cold boot does not compile them."""
