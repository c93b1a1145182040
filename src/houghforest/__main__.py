"""`python -m houghforest` runs the command line."""

from houghforest.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
