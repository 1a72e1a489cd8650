"""The demo, once it has all that it is meant to show."""

from contextlib import contextmanager

from tests.support.installation import Installation
from tests.support.waiting import eventually


def has_its_week(demo):
    reply = demo.api("GET", "nodes/node-24/utilization/?window=7d&zone=1")
    series = reply.json["series"] if reply.status == 200 else []
    return series and all(point["cpu"] for point in series[1:-1])


@contextmanager
def filled_demo(folder):
    with Installation(folder, demo=True) as demo:
        eventually(lambda: has_its_week(demo), 240)
        yield demo
        assert "Traceback" not in demo.output()
