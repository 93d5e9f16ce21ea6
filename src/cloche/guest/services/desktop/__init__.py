"""The screen and the browser of an image that has them."""
