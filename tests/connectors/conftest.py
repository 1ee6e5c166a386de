import pytest

from foretrace.connectors import read_log


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a log file of the given name."""

    def read(content, name="ward.csv", **keys):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(path, **keys)

    return read
