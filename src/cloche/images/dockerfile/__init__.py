"""What a Dockerfile says. Running it is for host/imaging."""
