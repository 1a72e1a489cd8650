import json
import subprocess

import pytest

from tests.guest.machine import qemu_command

_TIMEOUT_SECONDS = 30 * 60


class _Results(dict):
    def __init__(self, out):
        file = out / "results.json"
        super().__init__(json.loads(file.read_text()) if file.exists() else {})
        self._out = out

    def __missing__(self, step):
        logs = [self._out / "scenario.log", self._out / "serial.log"]
        ending = next((log.read_text()[-2000:] for log in logs if log.exists()), "")
        pytest.fail(f"The guest did not reach {step!r}. Its logs are in {self._out}:\n{ending}")


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    """What one boot of the guest found, by step."""
    out = tmp_path_factory.mktemp("guest")
    command = qemu_command(out, "tests.guest.inside.scenario")
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=_TIMEOUT_SECONDS)
    return _Results(out)
