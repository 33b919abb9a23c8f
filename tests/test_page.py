"""The reports, in a real browser."""

import os
import shutil
from dataclasses import replace

import pytest
import tiny
from playwright.sync_api import sync_playwright

import vicd

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, chromium_sandbox=not is_root, args=quiet
        )


@pytest.fixture
def opened(browser, tmp_path):
    page, problems, path = browser.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message))
    page.on("request", lambda r: r.url.startswith(("data:", path.as_uri())) or problems.append(r))

    def show(result, **options):
        page.goto(vicd.report(result, path, force=True, **options).as_uri())
        return page

    yield show
    page.close()
    assert problems == []


def shown(page, selector=".wire:not(.absent)"):
    return set(page.locator(selector).evaluate_all("all => all.map(one => one.dataset.edge)"))


def test_the_slider_moves_along_the_curve(opened, red_circuit):
    page, points = opened(red_circuit), red_circuit.evaluation.curve.points
    assert shown(page) == tiny.PLANTED
    page.locator("#size").press("Home")
    for point in points:
        assert shown(page) == shown(page, ".cell:not(.absent)")
        assert shown(page) == set(red_circuit.resized(point.edges))
        assert f"accuracy {point.accuracy:.1%}" in page.inner_text("#size-text")
        page.locator("#size").press("ArrowRight")
    page.locator("#size").click(position={"x": 1, "y": 5})
    assert shown(page) == set()


def test_a_node_focuses_its_paths(opened, red_circuit):
    aside = {"input->a1", "a1.h0->logits"}
    page = opened(red_circuit.with_edges(tiny.PLANTED | aside))
    page.click("[data-node=m1]")
    assert shown(page) == tiny.PLANTED
    page.keyboard.press("Escape")
    assert shown(page) == tiny.PLANTED | aside
    page.locator("[data-node='a1.h0']").press("Enter")
    assert shown(page) == aside
    page.keyboard.press("Space")
    assert shown(page) == tiny.PLANTED | aside


def test_heat_maps_follow_the_choice(opened, red_circuit):
    effects = red_circuit.heat.effects * 0
    for edge in range(3):
        effects[:, edge, edge, 3] = edge + 1
    page = opened(replace(red_circuit, heat=replace(red_circuit.heat, effects=effects)))
    hottest = """canvas => canvas.getContext('2d').getImageData(0, 0, 4, 4).data
        .findIndex((value, at) => at % 4 == 3 && value > 0) >> 2"""

    def panel():
        cell = page.locator("#effect canvas").last.evaluate(hottest)
        return divmod(cell, 4), page.locator("#effect span").last.inner_text()

    assert panel() == ((2, 3), "3.0") and page.is_hidden("#attention")
    page.click("[data-node='a0.h1']")
    assert panel() == ((1, 3), "2.0") and "94% on patches" in page.inner_text("#attention")
    page.locator("#chosen button").first.press("Enter")
    assert panel() == ((0, 3), "1.0")
    page.click(".cell[data-edge='m1->logits']")
    assert panel() == ((2, 3), "3.0")


def test_two_circuits_lie_over_each_other(opened, red_circuit):
    theirs = {"input->a0", "a0.h0->logits"}
    page = opened(red_circuit, against=red_circuit.with_edges(theirs))
    assert "overlap of 0.25" in page.inner_text("body")
    for part in (tiny.PLANTED | theirs, {"input->a0"}, tiny.PLANTED - theirs, {"a0.h0->logits"}):
        assert shown(page) == part
        page.locator("#part").press("ArrowDown")


def test_labels_stay_text(opened, red_circuit):
    label = "</script><b id=forged>"
    model = replace(red_circuit.model, name=label, labels=("x", label, "y"))
    circuit = replace(red_circuit, model=model)
    for result, options in ((circuit, {"against": circuit}), (vicd.compare([circuit] * 2), {})):
        page = opened(result, **options)
        assert label in page.inner_text("body") and page.locator("#forged").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
