"""Sphinx's settings. The site is made of the checkout's own pages, so links work in both."""

import re
import shutil
from pathlib import Path

from bigpca import __version__

project, release = "bigpca", __version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "notebooks/*.ipynb"]
html_theme = "furo"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # they are stored with their outputs
autodoc_typehints = "none"  # the docstrings give them in words
napoleon_use_ivar = True

PAGE_LINK = re.compile(r"\]\(([\w/-]+)\.(?:md|ipynb)\)")


def add_contents(app, name, source):
    """The README's table of pages is the site's table of contents too."""
    if name == root_doc:
        pages = dict.fromkeys(PAGE_LINK.findall(source[0].partition("\n## Docs\n")[2]))
        source[0] += "\n```{toctree}\n:hidden:\n" + "\n".join(pages) + "\n```\n"


def add_front_page(app, error):
    if not error:
        shutil.copyfile(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
