import os
import signal
import subprocess
import sys

import httpx2
import pytest

from steadyarm.live.stored import Store
from steadyarm.service.demo import fill_demo_database


def test_the_demo_has_a_flagged_farm_a_sticky_experiment_a_winner_and_an_alarm(tmp_path):
    fill_demo_database(tmp_path / "demo.db")
    with Store(tmp_path / "demo.db") as store:
        attacked = store.open("ad-slot")
        summary = attacked.summary()
        assert summary.suspicious_count >= 10
        assert min(summary.arms, key=lambda arm: arm.mean).name == "Miracle diet"
        assert max(summary.arms, key=lambda arm: arm.mean_with_suspicious).name == "Miracle diet"
        attacked.revoke([f"bot-{index}" for index in range(12)])
        assert attacked.summary().suspicious_count == 0
        assert store.open("checkout-button").summary().sticky
        assert store.open("headline").get_verdict().winner == "What nobody tells you"
        assert store.open("signup-form").summary().alarms == ["One step"]


@pytest.mark.parametrize(
    ("signal_number", "is_serving"), [(signal.SIGTERM, False), (signal.SIGHUP, True)]
)
def test_the_demo_ignores_the_database_and_leaves_no_files(tmp_path, signal_number, is_serving):
    environment = {key: value for key, value in os.environ.items() if not key.endswith("_TOKEN")}
    environment |= {"TMPDIR": str(tmp_path), "STEADYARM_DB": "own.db"}
    command = [sys.executable, "-m", "steadyarm", "serve", "--demo", "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=environment, cwd=tmp_path
    ) as server:
        try:
            assert server.stderr.readline().startswith("Simulating")
            if is_serving:
                address = server.stderr.readline().split()[-1]
                assert "suspicious sources" in httpx2.get(address, timeout=60).text
            assert len(list(tmp_path.glob("steadyarm-demo-*"))) == 1
            server.send_signal(signal_number)
            assert "Traceback" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()
    assert list(tmp_path.iterdir()) == []
