import json

import pytest

from console.sources.prometheus_client import PrometheusClient, PrometheusError


def client_answered_with(monkeypatch, warning, forms):
    def post(self, endpoint, form):
        forms.append(form)
        data = {"result": [{"metric": {}, "value": [1, "2"]}]}
        return 200, json.dumps({"status": "success", "data": data, "warnings": [warning]}).encode()

    monkeypatch.setattr(PrometheusClient, "_post", post)
    return PrometheusClient("http://127.0.0.1:9090", timeout_seconds=20)


def test_a_partial_answer_is_not_taken_for_low_load(monkeypatch):
    client = client_answered_with(monkeypatch, "remote_read: connection refused", [])
    with pytest.raises(PrometheusError, match="partial answer: remote_read"):
        client.query("up", 1)


def test_a_remark_on_the_expression_passes_and_the_server_is_told_the_deadline(monkeypatch):
    forms = []
    client = client_answered_with(monkeypatch, "PromQL info: metric might not be a counter", forms)
    assert client.query("up", 1)[0].values.tolist() == [2]
    assert forms[0]["timeout"] == "20"
