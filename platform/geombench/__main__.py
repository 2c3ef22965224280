"""`python -m geombench`."""

from geombench.cli.main import main

main()
