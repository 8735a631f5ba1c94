import pytest

from tests.optimizer.machine import Machine


@pytest.fixture
def machine(monkeypatch):
    return Machine().install(monkeypatch)
