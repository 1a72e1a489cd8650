import copy

import pytest

from tests.e2e.differential.comparison import compare
from tests.e2e.differential.recording import prepare, record
from tests.e2e.differential.tally import outcome_of
from tests.support.control_plane import ControlPlane


@pytest.fixture(scope="module")
def recordings():
    # A control plane of its own: the drawn namespaces and classes must not reach other tests.
    with ControlPlane() as plane:
        if (minor := plane.request("GET", "/version")["minor"]) != "34":
            pytest.skip(f"Loadline is held to kube-scheduler 1.34, and this is 1.{minor}")
        prepare(plane)
        return [record(plane, seed) for seed in range(6)]


def test_loadline_answers_as_kube_scheduler_does(recordings):
    differences = [str(each) for recording in recordings for each in compare(recording)]
    assert not differences, "\n".join(differences)


def _raise_one_score(answer):
    answer["scores"]["NodeResourcesFit"][answer["node"]] += 1


@pytest.mark.parametrize(
    ("outcome", "falsify", "subject"),
    [
        ("bound", lambda answer: answer["feasible"].pop(), "feasible"),
        ("bound", _raise_one_score, "NodeResourcesFit scores"),
        ("pending", lambda answer: answer.update(message=answer["message"][:-1]), "message"),
        ("preempting", lambda answer: answer["deleted"].append("other"), "deleted"),
    ],
)
def test_a_false_answer_is_noticed(recordings, outcome, falsify, subject):
    recording, case = next(
        (recording, copy.deepcopy(case))
        for recording in recordings
        for case in recording["cases"]
        if outcome_of(case["answer"]) == outcome and len(case["answer"]["feasible"]) != 1
    )
    falsify(case["answer"])
    assert [each.subject for each in compare({**recording, "cases": [case]})] == [subject]
