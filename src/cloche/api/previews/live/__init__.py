"""What the preview port serves by itself: the live view of a screen, and Chromium's DevTools."""
