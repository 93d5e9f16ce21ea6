"""The servers that stand for the internet, in a network namespace of their own."""
