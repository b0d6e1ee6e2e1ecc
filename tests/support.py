import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def sample(name):
    """A public data file kept outside the repository; the test skips without it."""
    path = Path(os.environ.get("EVALHUB_SAMPLE_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"sample file {name} is not here")
    return path
