from itertools import combinations
from xml.etree import ElementTree

import pytest

from foretrace.connectors.models import draw, read_model
from foretrace.connectors.models.drawing.svg import percent
from foretrace.models.stochastic.discovery import net_of
from foretrace.models.stochastic.net import StochasticNet, Transition
from foretrace.models.stochastic.tree import StochasticTree

HOSTILE = '</svg><script>"&\0'
LONG = "Wait for the result of the second blood culture"
TREE = StochasticTree("choice", tuple(StochasticTree("leaf", label=each) for each in (HOSTILE, LONG)), (0.25, 0.75))


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize(("model", "captions"), [(TREE, ["25%", "75%"]), (net_of(TREE), ["75% · 0.75×"])])
def test_a_picture_shows_probabilities_and_escaped_wrapped_labels(model, captions, capfd):
    svg = draw(model)
    shown = texts(svg)
    assert HOSTILE.replace("\0", "\ufffd") in shown
    assert set(captions) <= set(shown)
    assert LONG not in shown
    assert LONG in " ".join(shown)
    assert not any(mark in svg for mark in ("<script", "<style", " id=", "<?xml"))
    assert draw(model) == svg
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("inputs", [(0,), (0, 0)])
def test_an_unbounded_or_endless_net_is_drawn_with_its_weights(inputs):
    net = StochasticNet(("p",), (Transition("t", "a", inputs, (0, 0), 2.5),), (2,))
    assert {"a", "2.5", "2"} <= set(texts(draw(net)))


def test_rounding_keeps_the_rare_and_the_likely_apart_from_never_and_always():
    shown = [percent(value) for value in (0, 1e-6, 0.034, 0.5, 0.994, 0.99999, 1)]
    assert shown == ["0.0%", "<0.1%", "3.4%", "50%", "99.4%", ">99.9%", "100%"]


def test_helpdesks_net_fits_a_page_and_no_boxes_overlap(shared):
    root = ElementTree.fromstring(draw(read_model(shared / "nets" / "oracle" / "helpdesk.slpn")))
    assert int(root.get("width")) < 1200
    boxes = [[float(each.get(key)) for key in ("x", "y", "width", "height")] for each in root.findall("{*}g//{*}rect")]
    assert len(boxes) == 51
    for (x, y, width, height), (u, v, across, down) in combinations(boxes, 2):
        assert x + width < u or u + across < x or y + height < v or v + down < y
