"""Draws the manual's figures again, by running the examples that stand above them.

A page that shows an image from docs/figures/ is run from its top. At each such image, the figure
that its examples drew last is saved under that name.
"""

import contextlib
import doctest
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
IMAGE = re.compile(r"^!\[.*\]\((?:\.\./)?figures/(.*)\)$", re.M)


def draw(page: Path) -> None:
    """Run a page's examples as far as its last figure, and save each figure."""
    *parts, _ = IMAGE.split(page.read_text("utf-8"))
    variables: dict[str, Any] = {}
    for text, name in zip(parts[::2], parts[1::2], strict=True):
        for example in doctest.DocTestParser().get_examples(text):
            if example.exc_msg is None:
                with contextlib.redirect_stdout(None):
                    exec(example.source, variables)
        plt.savefig(DOCS / "figures" / name, dpi=100)
        plt.close("all")
        print(f"Saved {name}")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    plt.rcParams.update({"figure.figsize": (6, 3.8), "figure.constrained_layout.use": True})
    for page in sorted(DOCS.rglob("*.md")):
        draw(page)
