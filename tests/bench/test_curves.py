"""The search for the fastest settings at a recall, and its picture."""

from xml.etree import ElementTree

import pytest

from bench.curves.frontier import Family, Frontier, least_effort
from bench.curves.plot import draw, read_curves
from bench.harness.results import Point

EFFORTS = (4, 8, 16, 32, 64, 128, 256, 512)


def family(tried, ceiling=1.0, speed=100):
    """Its misses halve as the effort doubles, and so does its rate."""

    def measure(effort):
        tried.append(effort)
        return Point(ceiling * (1 - 1 / effort), speed / effort, str(effort))

    return Family(measure, EFFORTS)


def test_the_least_effort_for_a_goal_is_found_between_the_steps():
    frontier = Frontier([0.949])
    frontier.explore(family([]))
    assert frontier.best(0.949).settings == "20"


def test_a_family_whose_recall_has_stalled_is_left():
    tried, frontier = [], Frontier([0.95])
    frontier.explore(family(tried, ceiling=0.5))
    assert max(tried) == 32
    assert frontier.best(0.95) is None


def test_a_slower_family_is_cut_short_and_adds_nothing_to_the_curve():
    tried, frontier = [], Frontier([0.95])
    frontier.explore(family([]))
    curve = frontier.curve()
    frontier.explore(family(tried, speed=2))
    assert tried == [4, 8]
    assert frontier.curve() == curve
    assert [point.rate for point in curve] == sorted((point.rate for point in curve), reverse=True)


@pytest.mark.parametrize("needed", [1, 2, 3, 32, 33, 63, 99, 100])
def test_the_least_sufficient_effort_is_exact(needed):
    assert least_effort(lambda effort: effort >= needed, 100) == needed


def test_no_effort_past_the_most_is_tried():
    assert least_effort(lambda effort: effort > 100, 100) is None


def test_each_batch_has_a_panel_that_says_whether_its_workload_is_a_stand_in():
    results = {"gpuann": {"curve": [[0.9, 1, ""]]}, "cuvs": {"curve": []}}
    cells = [
        {"cell": {"workload": workload, "batch": batch}, "results": results}
        for workload, batch in (("text1536", 10000), ("text768", 10000), ("text768", 1))
    ]
    panels = read_curves({"cells": cells}, ["text768", "text1536"], [1, 256, 10000])
    titles = ["text768, batch 1", "text768, batch 10,000", "text1536 (stand-in), batch 10,000"]
    assert list(panels.items()) == [(title, {"gpuann": [Point(0.9, 1, "")]}) for title in titles]


def test_a_panel_says_that_its_data_is_synthetic():
    cell = {"workload": "deep20m", "batch": 1}
    cells = [{"cell": cell, "results": {"gpuann": {"curve": [[0.9, 1, ""]]}}}]
    assert list(read_curves({"cells": cells}, ["deep20m"], [1])) == ["deep20m (synthetic), batch 1"]


def test_the_picture_puts_faster_points_higher_and_survives_a_perfect_recall():
    curves = {
        "gpuann": [Point(0.8, 10, ""), Point(1.0, 1, "")],
        "faiss": [Point(0.8, 1, ""), Point(0.95, 0.1, "")],
    }
    picture = ElementTree.fromstring(draw({"a<b": curves}, "R&D"))
    faiss, ours = (
        [tuple(map(float, place.split(","))) for place in line.get("points").split()]
        for line in picture.iterfind(".//{*}polyline")
    )
    assert ours[0][0] == faiss[0][0] < faiss[1][0] < ours[1][0]
    assert ours[0][1] < ours[1][1] == pytest.approx(faiss[0][1])
    assert {"a<b", "R&D", "1M", "100k"} <= {text.text for text in picture.iterfind(".//{*}text")}
