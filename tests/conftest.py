import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real logs. They may not be redistributed, so tests that need them skip without it."""
    if not os.environ.get("KONOMI_DATA"):
        pytest.skip("KONOMI_DATA is not set")
    return Path(os.environ["KONOMI_DATA"])
