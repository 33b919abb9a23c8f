from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import tiny

import vicd


def elements(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page.read_text(encoding="utf-8"))
    return found


def test_the_page_shows_every_edge_and_needs_no_other_file(red_circuit, tmp_path):
    found = elements(vicd.report(red_circuit, tmp_path / "red.html"))
    shown = [a["data-edge"] for _, a in found if "data-edge" in a and "absent" not in a["class"]]
    assert sorted(shown) == sorted(2 * [*tiny.PLANTED])  # as wires and as cells
    assert sum(tag == "polyline" for tag, _ in found) == 3
    assert sum(tag == "img" for tag, _ in found) == 2 * len(red_circuit.samples) > 0
    assert all(a[key].startswith("data:") for _, a in found for key in ("src", "href") if key in a)


def test_labels_stay_text(planted_folder, colour_pairs, tmp_path):
    model = vicd.load_model(planted_folder, labels=['"><blink>', "</script><blink>", "green thing"])
    for side in ("signal", "baseline"):
        (colour_pairs / side / "red_thing").rename(colour_pairs / side / "1")
    page = vicd.report(vicd.discover(model, colour_pairs, 1), tmp_path / "red.html")
    assert "blink" not in {tag for tag, _ in elements(page)}
    assert "&lt;/script&gt;&lt;blink&gt;" in page.read_text(encoding="utf-8")


def test_missing_pictures_and_figures_are_said(red_circuit, tmp_path):
    red_circuit.save(tmp_path / "red.json")
    (tmp_path / "red.safetensors").unlink()
    page = vicd.report(tmp_path / "red.json")
    for part in ("pictures", "heat maps"):
        assert f"The {part} are left out" in page.read_text(encoding="utf-8")
    assert vicd.report(tmp_path / "red.json") == page == tmp_path / "red.html"

    with pytest.raises(vicd.InputError, match="--force"):
        vicd.report(red_circuit.with_edges([]), page)
    vicd.report(red_circuit.with_edges([]), page, force=True)
    assert "no stored figures" in page.read_text(encoding="utf-8")


def test_figures_save_for_papers_and_draw_in_a_notebook(red_circuit, tmp_path):
    for _ in range(2):  # The same files again need no --force.
        vicd.report(red_circuit, tmp_path / "red.html", figures=tmp_path / "figures")
    saved = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert saved.keys() == {"wiring.svg", "wiring.pdf", "curves.svg", "curves.pdf"}
    assert saved["wiring.pdf"].startswith(b"%PDF")
    drawing = ElementTree.fromstring(red_circuit._repr_svg_())
    assert {"m1", "logits"} < set(drawing.itertext())
    assert sum("opacity: 0.75" in element.get("style", "") for element in drawing.iter()) == 3
