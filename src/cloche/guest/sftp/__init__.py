"""An SFTP server, version 3, that runs as a program of the user's."""
