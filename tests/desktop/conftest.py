import fcntl
import shutil

import pytest

from cloche import Sandbox, Snapshot
from cloche.images.recipes import LAYERS

from ..support.browsers import launched
from ..support.installation import ASSETS, Installation, delete_all
from .screens import SLOW, serve_site


@pytest.fixture(scope="session")
def with_the_image(_shared):
    """A home that only holds the image, which takes minutes to build. It is kept for a checkout."""
    folder = ASSETS.with_name(f"desktop-{LAYERS['desktop'].digest}")
    with ASSETS.with_name("desktop.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            for earlier in ASSETS.parent.glob("desktop-*"):
                shutil.rmtree(earlier)
            builder = Installation(folder)
            try:
                builder.cli("run", "--engine=gvisor", "--image=desktop", "true", timeout=3600)
            finally:
                builder.close()
            shutil.rmtree(folder / "build-cache")
            (folder / "done").touch()
    return Installation(folder, assets=None)


@pytest.fixture(scope="session")
def _desk(with_the_image, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("desk"))
    installation.borrow_images(with_the_image)
    yield installation
    installation.close()


@pytest.fixture
def desk(_desk, shared, monkeypatch):
    """The SDK talks to a server that has the image."""
    monkeypatch.setenv("CLOCHE_HOME", str(_desk.home.root))
    yield _desk
    monkeypatch.setenv("CLOCHE_HOME", str(_desk.home.root))
    delete_all()
    for each in Snapshot.list():
        each.delete()


@pytest.fixture
def shop(engine, desk):
    """A sandbox from the template `desktop`, with no way out, that serves guest_site.py."""
    serve_site(box := Sandbox.create(template="desktop", network="none"))
    return box


@pytest.fixture
def host_browser():
    with launched() as chromium:
        yield chromium


@pytest.fixture
def viewer(host_browser):
    page = host_browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(SLOW * 1000)
    return page


@pytest.fixture
def anyio_backend():
    return "asyncio"
