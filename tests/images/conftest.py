import pytest

from cloche import Image, Sandbox, Snapshot, Template

from . import making, tools
from .registries import Registry, log_in

HELLO = """
#include <stdio.h>
int main(int count, char **words) {
    FILE *file = count > 1 ? fopen(words[1], "r") : NULL;
    printf("hello");
    for (int c; file && (c = fgetc(file)) != EOF;) putchar(c);
    return count > 1 && !file;
}
"""


@pytest.fixture(scope="session")
def _tools():
    tools.fetch()


@pytest.fixture(autouse=True)
def _tidy(_tools, shared, monkeypatch, tmp_path):
    log_in(tmp_path, monkeypatch)
    yield
    monkeypatch.setenv("CLOCHE_HOME", str(shared.home.root))
    monkeypatch.delenv("CLOCHE_URL", raising=False)
    for each in (*Sandbox.list(), *Snapshot.list(), *Template.list()):
        each.delete()
    Image.prune(all=True)


@pytest.fixture(scope="session")
def _registry(_tools, tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as made:
        yield made


@pytest.fixture
def registry(_registry, _tidy, tmp_path, monkeypatch):
    log_in(tmp_path, monkeypatch, _registry.host)
    return _registry


@pytest.fixture(scope="session")
def busybox(_tools, tmp_path_factory):
    """A layout of an image that has nothing else."""
    path = tmp_path_factory.mktemp("busybox") / "busybox"
    return making.layout(path, making.busybox(), config=["--config.cmd=sh"])


@pytest.fixture
def base(_tidy, busybox):
    return Image.load(busybox, "base")


@pytest.fixture
def hello(shared):
    """A static program. It prints a greeting, and then the file that it is given."""
    with Sandbox.create(engine="gvisor") as box:
        box.run("gcc -static -x c -o hello -", stdin=HELLO, check=True)
        return box.files.read("hello")


@pytest.fixture
def build(base, tmp_path):
    """Writes these files and builds. `build.log` has the last log."""

    def build(dockerfile, files={}, name="built", **options):  # noqa: B006
        (folder := tmp_path / "context").mkdir(exist_ok=True)
        for path, content in {"Dockerfile": dockerfile, **files}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        pieces = []
        try:
            return Image.build(name, folder, on_log=pieces.append, **options)
        finally:
            build.log = "".join(pieces)

    return build
