import pytest

import konomi


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file, and give its path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    """Load a log from the content of a file."""
    return lambda content, **options: konomi.load(saved(content), **options)


@pytest.fixture(scope="session")
def rows():
    """A log as (user id, item id, value[, seconds]) tuples."""

    def listed(log):
        columns = [log.user_ids.gather(log.users), log.item_ids.gather(log.items), log.values.tolist()]
        return list(zip(*columns, *([] if log.times is None else [(log.times / 1e6).tolist()]), strict=True))

    return listed
