"""What users' images, builds and templates cost, beside the default image and a first build."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cloche import Image, Sandbox, Template
from cloche.bench.rows import Comparer, Row, alone, create_and_run, timed, until_it_answers
from cloche.bench.servers import server_info
from cloche.images import oci, rootfile, settings
from cloche.images.files import layers
from cloche.images.files.tree import Extent, file, walk
from cloche.images.files.unpacking import digest_of
from cloche.system.processes_unsafe import kib_fields

_LARGE_BYTES, _MAX_FURTHER_MIB = 2 * 10**9, 32
_DOCKERFILE = "FROM default\nRUN pip install --no-cache-dir numpy==2.2.6 pandas==2.2.3\n"
_IMPORT, _ANSWER = (
    "import numpy, pandas; ",
    "print(pandas.Series(numpy.arange(4)).sum(), flush=True)",
)
_WAITING = f"{_IMPORT}print('ready', flush=True); input(); {_ANSWER}; input()"


def _save(default: Path, least_bytes: int, folder: Path) -> None:
    """The default image's files, and more up to that size, as `docker save` would have them."""
    tree = rootfile.files_of(default, rootfile.ImageRecord(settings=settings.built_in()))
    noise = os.urandom(1 << 20) * 16
    for number in range(-(-(least_bytes - default.stat().st_size) // len(noise))):
        tree.put(f"opt/data/{number}", file(noise))
    folder.mkdir()
    with (layer := folder / "layer.tar").open("wb") as archive:
        archive.writelines(layers.tar_pieces(walk(tree.root)))
    system, architecture = oci.this_platform().split("/")
    config = {"os": system, "architecture": architecture, "config": {"User": "user"}}
    stack = {"rootfs": {"diff_ids": [digest_of(Extent.whole(layer))]}}
    (folder / "config.json").write_text(json.dumps(config | stack))
    listed = [{"Config": "config.json", "Layers": [layer.name]}]
    (folder / "manifest.json").write_text(json.dumps(listed))


def conversions(default: Path, folder: Path) -> Iterator[Row]:
    """The two have about as many files, so what the second adds is the cost of its size."""
    status = f"/proc/{server_info()['pid']}/status"
    for size, measure, most in (
        (0, "server growth, converting 0.8 GB", None),
        (_LARGE_BYTES, "further growth, converting 2 GB", _MAX_FURTHER_MIB),
    ):
        _save(default, size, folder)
        before = kib_fields(status)["VmHWM"]
        spent = timed(lambda: Image.load(folder, "large"))
        shutil.rmtree(folder)
        yield alone(measure, "MiB", [(kib_fields(status)["VmHWM"] - before) / 2**20], most)
    yield alone("import of 2 GB", "s", [spent])


def builds(samples: int, engine: str) -> Iterator[Row]:
    def build() -> float:
        return 1000 * timed(
            lambda: Image.build("science", dockerfile=_DOCKERFILE, engine=engine, on_log=len)
        )

    first = build()
    row = alone("unchanged rebuild", "ms", [build() for _ in range(samples)])
    ratio = round(row.p50 / first, 4)
    row = replace(row, baseline="the first build", bare_p50=round(first), ratio=ratio)
    yield replace(row, target="<= 0.05x", met=ratio <= 0.05)


def starts(compare: Comparer, pool_size: int) -> Iterator[Row]:
    how = "from pools" if pool_size else "no pools"
    yield compare(
        f"create + true, 2 GB image, {how}",
        lambda: until_it_answers(lambda: Sandbox.create("large")),
        "the default image",
        create_and_run,
        1.2,
    )
    start = ["python3", "-c", _WAITING]
    Template.create("warm", "science", start=start, ready_output="ready", pool_size=pool_size)

    def ask(box: Sandbox) -> None:
        (process := box.process("start")).write("\n")
        next(process.output(len("ready\n")))

    yield compare(
        f"pandas answers from a template, {how}",
        lambda: until_it_answers(lambda: Sandbox.create(template="warm"), ask),
        "a new sandbox's import",
        lambda: until_it_answers(
            lambda: Sandbox.create("science"),
            lambda box: box.run(["python3", "-c", _IMPORT + _ANSWER], check=True),
        ),
        0.2,
    )
