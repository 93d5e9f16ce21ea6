"""A team's ceiling."""

import pytest

from cloche import ForbiddenError, Sandbox, Team

from ..support.waiting import read_until
from .clients import curl, hold_open, status


@pytest.fixture
def team(world):
    yield (own := Team.get("default"))
    own.update(network=False)


def test_no_policy_gets_over_the_ceiling_and_lowering_it_cuts_connections(engine, team, world):
    box = Sandbox.create(network="public")
    read_until(held := hold_open(box, "other.test"), b"open")
    team.update(network={"allow": ["api.test"], "deny": ["DELETE api.test"]})
    held.wait(), world.forget()
    assert [status(box, f"-X {it} https://api.test/") for it in ("GET", "DELETE")] == [200, 403]
    assert "team's ceiling" in curl(box, "https://other.test/").stdout
    assert not box.network.explain("https://203.0.113.11/").allowed
    for rule in ("other.test", {"host": "api.test", "handler": "https://handler.test/"}):
        with pytest.raises(ForbiddenError, match="over the team's ceiling"):
            box.network.allow(rule)
    assert "other.test" not in str(world.seen())


def test_a_handler_is_no_way_over_the_ceiling(team, world):
    box = Sandbox.create(
        network={"allow": [{"host": "api.test", "handler": "https://handler.test/"}]}
    )
    team.update(network={"allow": ["api.test", "GET handler.test/other"]})
    assert status(box, "https://api.test/") == 403 and world.seen("http") == []


def test_a_handlers_address_is_under_the_ceiling_too(team, world):
    box = Sandbox.create(
        network={"allow": [{"host": "missing.test", "handler": "https://handler.test/"}]}
    )
    team.update(network="public")
    assert status(box, "https://missing.test/") == 200
    team.update(network={"allow": ["public"], "deny": ["203.0.113.0/24", "2001:db8::/32"]})
    assert status(box, "https://missing.test/") == 403
