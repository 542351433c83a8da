"""Sphinx's settings for the manual."""

import fastreg

project, version = "fastreg", fastreg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", f"fastreg {version}", False
html_static_path, html_css_files = ["style.css"], ["style.css"]
smartquotes = False  # Curly quotes around "HAC" in a docstring could not be pasted into code.
myst_heading_anchors = 3
default_role = "literal"
napoleon_use_param = False  # a type such as "shape (n,)" names nothing to link to
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "tuple, str, int, BaseException"}


def is_skipped(app, what, name, member, skip, options):
    """A named tuple's fields are in its signature, and their docstrings say only their place."""
    return skip or str(member.__doc__).startswith("Alias for field")


def setup(app):
    app.connect("autodoc-skip-member", is_skipped)
