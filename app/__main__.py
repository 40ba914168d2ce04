"""`python -m passlens`."""

from .cli import main

main()
