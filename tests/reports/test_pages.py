"""The HTML pages."""

from collections import defaultdict
from html.parser import HTMLParser

import pytest

from poolsmith import convert, inspect, optimize, verify
from poolsmith.reports.pages import verify_page
from tests.optimizer.machine import Machine, pooled_model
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

    def bars(self):
        bars = (div for div in self.tags["div"] if div["class"].startswith("bar "))
        return [float(bar["style"].removeprefix("width: ").removesuffix("%")) for bar in bars]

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


def page_of(function, folder, monkeypatch, **options):
    Machine({"Sinh": 12, "AveragePool": 8, "native AveragePool": 2}).install(monkeypatch)
    model = pooled_model()
    model.graph.name = model.graph.node[1].name = MARKUP
    function(model, report=folder / "page.html", **options)
    page = Page((folder / "page.html").read_text())
    assert f"AveragePool '{MARKUP}'" in page.text
    assert page.is_inert()
    return page


@pytest.mark.parametrize(("stock_only", "bars"), [(False, [100, 25]), (True, [100])])
def test_optimize_draws_times_to_scale(tmp_path, monkeypatch, stock_only, bars):
    page = page_of(optimize, tmp_path, monkeypatch, stock_only=stock_only)
    assert page.bars() == bars
    assert ("The models agree" in page.text) != stock_only


def test_inspect_draws_the_whole_model(tmp_path, monkeypatch):
    assert page_of(inspect, tmp_path, monkeypatch).bars()[:3] == [60, 40, 0]


def test_inspect_draws_no_time_that_it_did_not_take(tmp_path, monkeypatch):
    assert not page_of(inspect, tmp_path, monkeypatch, run=False).bars()
