"""A few of the trials of `make mutants`."""

import pytest

import tf_plugin
from mutants.trials import Subject


@pytest.fixture
def subject(tmp_path):
    return Subject("tf1", tmp_path)


def test_no_planted_fault_passes(subject):
    outcomes = {subject.trial(seed).outcome for seed in range(6)}
    assert "failed" in outcomes and "MISSED" not in outcomes


def test_a_verify_that_passes_everything_is_found_out(subject, monkeypatch):
    monkeypatch.setattr(tf_plugin, "verify", lambda *_, **__: tf_plugin.Verification((), 0))
    assert any(subject.trial(seed).outcome == "MISSED" for seed in range(6))
