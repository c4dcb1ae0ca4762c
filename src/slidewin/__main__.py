"""`python -m slidewin`."""

from slidewin.cli import main

main()
