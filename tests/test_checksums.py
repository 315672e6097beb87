"""One seed gives one forest, whatever the versions of the dependencies."""

import json

import pytest

from tests.checksums import CASES, FILE, checksum


@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_the_recorded_forest(name, device):
    mend = "If the trees were meant to change, run `python -m tests.checksums`."
    assert checksum(name, device) == json.loads(FILE.read_text())[name], mend
