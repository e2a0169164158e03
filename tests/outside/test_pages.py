"""The HTML pages, in headless Chromium."""

import pytest
from conftest import HOSTILE

every_page = pytest.mark.parametrize("name", ["H100", "merge", "compare", "history"])


def column(page, index):
    """The cells of the tables of changes."""
    tables = page.locator("table", has=page.locator("th", has_text="verdict"))
    return tables.locator(f"tbody tr:visible td:nth-child({index})").all_inner_texts()


@every_page
def test_names_stay_text(visit, name):
    page = visit(name)
    assert page.get_by_role("cell", name=HOSTILE, exact=True).count() > 0
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


@every_page
def test_charts_need_no_script_and_fit_a_phone(visit, name):
    page = visit(name, java_script_enabled=False, viewport={"width": 380, "height": 700})
    assert page.locator("article svg:visible").count() >= 4
    assert page.locator("nav").is_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 380


@every_page
def test_no_column_is_cut_off_on_a_laptop(visit, name):
    page = visit(name, viewport={"width": 1280, "height": 800})
    long_name = "cub::DeviceRadixSort::SortPairs/KeyT=I64,ValueT=I128,OffsetT=I64,Elements=268435456,Entropy=0.201"
    cells = page.get_by_role("cell", name="gemm/n=9")
    cells.evaluate_all("(cells, name) => cells.map(it => Object.assign(it, {innerText: name, className: 'name'}))", long_name)
    assert page.locator(".scroll").evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)")


def test_a_regression_and_its_chart_come_before_what_passed(visit):
    page = visit("H100")
    order = page.locator("[data-states]").evaluate_all("all => all.map(it => `${it.tagName} ${it.dataset.states}`)")
    assert list(dict.fromkeys(order)) == ["TR regressed", "ARTICLE regressed", "TR pass", "ARTICLE pass"]


def test_columns_sort_by_value_and_names_by_their_numbers(visit):
    page = visit("H200")
    page.get_by_role("button", name="benchmark").click()
    assert column(page, 2) == [HOSTILE, "copy", "gemm/n=9", "gemm/n=10"]
    for _ in range(2):
        page.get_by_role("button", name="value").click()
    assert [text.split()[1] for text in column(page, 4)] == ["TB/s", "ms", "us", "us"]


def test_a_filter_narrows_rows_and_charts(visit):
    page = visit("merge")
    page.get_by_label("Filter by name").fill("GEMM h200")
    assert (column(page, 2), page.locator("article:visible").count()) == (["H200", "H200"], 2)
    page.get_by_label("Filter by state").select_option("regressed")
    assert column(page, 2) == []
    page.get_by_label("Filter by name").fill("")
    assert column(page, 3) == ["gemm/n=9"]
    page.get_by_label("Filter by name").fill("no such thing")
    assert page.get_by_text("Nothing matches.").is_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_switched(visit, scheme):
    page = visit("H100", color_scheme=scheme)
    is_dark = r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128"
    assert page.evaluate(is_dark) == (scheme == "dark")
    page.get_by_role("button", name="Light or dark").click()
    assert page.evaluate(is_dark) != (scheme == "dark")


def test_only_a_regression_lies_beyond_the_threshold(visit):
    def is_beyond(row):
        dot, zone = row.locator("circle").bounding_box(), row.locator(".zone.bad").bounding_box()
        return zone["x"] <= dot["x"] <= zone["x"] + zone["width"]

    assert [is_beyond(row) for row in visit("H100").locator("tbody tr").all()] == [True, False, False, False]


def test_bars_are_to_scale_across_subtypes_and_say_how_to_read_them(visit):
    page = visit("merge")
    card = page.locator("article", has_text="Median").first
    h100, baseline, h200, _ = [bar.bounding_box()["width"] for bar in card.locator(".bar rect").all()]
    assert [h100 / baseline, h200 / baseline] == pytest.approx([1.08, 0.8], abs=0.01)
    assert (card.locator(".error").count(), card.locator(".boxes rect").count()) == (2, 2)
    assert "in us; lower is better" in card.inner_text()
    assert "in TB/s; higher is better" in page.locator("article", has_text="copy").inner_text()


def test_a_step_is_marked_where_the_figures_jump(visit):
    chart = visit("history").locator("figure").first
    band = chart.locator(".shift.bad rect").bounding_box()
    before, after = [chart.locator("circle").nth(n).bounding_box() for n in (9, 10)]
    assert (band["x"], band["x"] + band["width"]) == pytest.approx((before["x"] + 2, after["x"] + 2), abs=2)
    assert after["y"] < before["y"] - 50


def test_a_trends_labels_stay_within_its_card(visit):
    card = visit("history").locator("article").first
    assert card.locator(".tick").first.bounding_box()["x"] > card.bounding_box()["x"]
