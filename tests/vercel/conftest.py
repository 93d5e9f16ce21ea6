import pytest

from .doors import Door


@pytest.fixture
def door(shared):
    with Door(shared) as made:
        yield made
        made.clear()
