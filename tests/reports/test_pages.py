"""The HTML pages."""

from collections import defaultdict
from html.parser import HTMLParser

import pytest

from poolsmith import convert, verify
from poolsmith.reports import SiteTiming, optimize_page, verify_page
from tests.verifier.models import chain, cnn

MARKUP = '</title><script>alert(1)</script><img src="x">'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = defaultdict(list), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag].append(dict(attrs))

    def handle_data(self, data):
        self.text += data

    def is_inert(self):
        attributes = {name for tags in self.tags.values() for tag in tags for name in tag}
        return not {"script", "img", "link"} & set(self.tags) and not {"src", "href"} & attributes


@pytest.fixture(scope="module")
def mismatch():
    b = convert(cnn(count_include_pad=1))
    for node in b.graph.node:
        node.name = f"{MARKUP}{node.name}"
    return verify(cnn(), b)


def test_names_stay_text(mismatch):
    page = Page(verify_page(mismatch))
    assert f"{MARKUP}smooth_node" in page.text
    assert page.is_inert()


def test_the_heat_map_shows_the_border(mismatch):
    cells = Page(verify_page(mismatch)).tags["rect"]
    hot = {(int(cell["x"]), int(cell["y"])) for cell in cells}
    assert hot == {(x, y) for x in range(12) for y in range(12) if {x, y} & {0, 11}}


def test_the_chart_rises_at_the_fault(mismatch):
    points = Page(verify_page(mismatch)).tags["circle"]
    assert [point["class"] for point in points[:2]] == ["equal", "different"]
    assert float(points[1]["cy"][:-1]) < 50 < float(points[0]["cy"][:-1])


def test_a_mismatch_with_no_node():
    result = verify(chain("y = Abs(x)"), chain("y = Abs(x)", x="double[2]"))
    assert "input 'x' is" in Page(verify_page(result)).text


@pytest.mark.parametrize("verified", [False, True])
def test_optimize_draws_times_to_scale(verified):
    sites = [
        SiteTiming("small", "MaxPool", "left alone", 1, None),
        SiteTiming(MARKUP, "LRN", MARKUP, 4, 2, count=3),
    ]
    verification = verify(cnn(), convert(cnn())) if verified else None
    html = optimize_page(
        model=MARKUP, summary=MARKUP, facts={MARKUP: MARKUP}, sites=sites, verification=verification
    )
    page = Page(html)
    bars = [div["style"] for div in page.tags["div"] if div["class"].startswith("bar ")]
    assert bars == ["width: 100.0%", "width: 50.0%", "width: 25.0%"]
    assert ("The models agree" in page.text) == verified
    assert page.is_inert()
