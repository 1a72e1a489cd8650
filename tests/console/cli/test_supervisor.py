import os
import select
import signal
import subprocess
import sys

import pytest

SCRIPT = """
import os, time
from console.cli.supervisor import Supervisor

def serve():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(60)

Supervisor({"first": serve, "second": serve}).run()
"""


@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -9)]
)
def test_children_are_restarted_and_never_outlive_the_supervisor(stop, status):
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as supervisor:
        try:
            first, second = (int(supervisor.stdout.readline()) for _ in range(2))
            os.kill(first, signal.SIGKILL)
            replacement = int(supervisor.stdout.readline())
            assert os.getpgid(second) == os.getpgid(replacement) == supervisor.pid
        finally:
            supervisor.send_signal(stop)
        assert supervisor.wait(20) == status
        # The pipe ends only when every process that holds it has ended.
        assert select.select([supervisor.stdout], [], [], 20)[0]
        assert supervisor.stdout.read() == b""
