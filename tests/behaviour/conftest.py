import pytest

from cloche import Sandbox


@pytest.fixture(params=["new", "forked"])
def box(request, engine):
    """Each behaviour is checked again in a copy of a sandbox that had been used."""
    made = Sandbox.create()
    if request.param == "new":
        return made
    with made:
        made.files.write("/tmp/.before", "x")
        made.run(["sudo", "true"], check=True)
        return made.fork()[0]
