import numpy as np
import pytest


@pytest.fixture
def blank():
    """Records of zeros, whose fields a kernel that runs as plain Python can read as attributes."""
    with np.errstate(over="ignore"):  # the hash wraps around on purpose
        yield lambda kind, shape=1: np.zeros(shape, kind).view(np.recarray)
