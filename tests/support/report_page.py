"""A report's page, taken apart."""

import html
import re
from html.parser import HTMLParser
from pathlib import Path

import bigpca

MODEL_SECTIONS = {"spectrum", "loadings", "errors", "about"}
ROW_SECTIONS = MODEL_SECTIONS | {"scores", "worst"}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags = source, []
        self.feed(source)
        self.sections = {attrs["id"] for tag, attrs in self.tags if tag == "section"}

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def worst(self):
        """The table's rows, each as the texts of its cells."""
        rows = re.findall(r"<tr>(.*?)</tr>", self.source, re.DOTALL)[1:]
        cells = [re.findall(r"<td.*?>(.*?)</td>", row, re.DOTALL) for row in rows]
        return [[html.unescape(re.sub("<.*?>", "", c)).strip() for c in row] for row in cells]

    def drawn(self):
        """The texts in the figures."""
        return [html.unescape(text) for text in re.findall(r"<text.*?>(.*?)</text>", self.source)]

    def assert_inert(self):
        assert not {tag for tag, _ in self.tags} & {"script", "img", "iframe", "object", "a"}
        for _, attrs in self.tags:
            for name, value in attrs.items():
                assert not name.startswith("on")
                assert not name.endswith(("href", "src")) or value.startswith(("#", "data:"))


def page_of(result, **options):
    path = Path(f"{result}.html")
    summary = bigpca.report(result, path, overwrite=True, **options)
    assert summary["bytes_written"] == path.stat().st_size < 5e6
    page = Page(path.read_text(encoding="utf-8"))
    page.assert_inert()
    return page
