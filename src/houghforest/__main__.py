"""`python -m houghforest` runs the command line."""

from houghforest.cli import run

if __name__ == "__main__":
    run()
