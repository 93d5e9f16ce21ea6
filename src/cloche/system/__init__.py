"""What the server side asks of the host's kernel: programs, processes, cgroups and files."""
