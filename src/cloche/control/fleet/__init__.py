"""What a server adds in order to be one of a fleet. docs/architecture.md has the reasons."""
