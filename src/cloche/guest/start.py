"""Runs one of the agent's modules as a program: start.pyc MODULE [ARGUMENT...]."""

import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))
    __import__(f"cloche.guest.{sys.argv[1]}", fromlist=["main"]).main(sys.argv[2:])
