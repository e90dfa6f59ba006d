import pytest
from writer_support import Blocks

from zarrjournal._writers import run


@pytest.fixture(params=["small", "middling", "huge"])
def size(request, monkeypatch):
    """Make the tests' data count as too large to compute first, or even to wait in a job."""
    if request.param != "small":
        monkeypatch.setattr(run, "COMPUTED_BYTES", 0)
    if request.param == "huge":
        monkeypatch.setattr(run, "STAGED_BYTES", 0)
    return request.param


@pytest.fixture
def blocks():
    return Blocks()
