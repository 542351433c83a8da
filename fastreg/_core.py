"""Python prefers the compiled module of this name, so this runs only where there is none."""

import os

raise ImportError(
    f"fastreg was imported from {os.path.dirname(__file__)}, which has no compiled core. "
    "A source checkout hides the installed package: run Python from another directory, "
    "or build in place with `pip install -e .`"
)
