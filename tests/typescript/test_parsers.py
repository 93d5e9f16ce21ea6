"""The SDK's own readers of archives and of .dockerignore, on seeded input."""

import io
import json
import os
import tarfile

import pytest

from cloche.dockerignore import Patterns

from ..images.making import entry, folder, link, tar

pytestmark = [pytest.mark.slow, pytest.mark.always]

IGNORING = """
const { Patterns } = await import(`${process.argv[1]}/dist/node/dockerignore.js`);
const cases = JSON.parse(fs.readFileSync(0));
const judge = (rules, path) => [rules.excludes(path), rules.maySpareWithin(path)];
console.log(JSON.stringify(cases.map(([lines, path]) => judge(new Patterns(lines), path))));
"""
EXTRACTING = """
const { extract } = await import(`${process.argv[1]}/dist/node/local.js`);
for (const name of JSON.parse(fs.readFileSync(0))) {
  const pieces = fs.createReadStream(`${name}.tar`, { highWaterMark: 700 });
  console.log(await extract(name, pieces).then(() => "ok", (error) => error.code ?? error.stack));
}
"""


def run(project, script, given):
    words = ["--input-type=module", "-e", f'import fs from "node:fs";{script}', project.installed]
    return project.node(*words, input=json.dumps(given)).stdout


def test_dockerignore_is_read_as_the_server_reads_it(project, seeded):
    def some(choices, most, between):
        return between.join(seeded.choices(choices, k=seeded.randint(1, most)))

    marks = ["a", "b", "é", "*", "*", "**", "?", "/", "/", "[a-b]", "[^a]", "[!b]", ".", "\\*"]
    cases = [
        (
            [seeded.choice(["", "", "!", "#", " "]) + some(marks, 4, "") for _ in range(3)],
            some(["a", "b", "ab", "é", "a.b", "*", "😀"], 4, "/"),
        )
        for _ in range(4000)
    ]
    cases += [(["a["], "a["), (["*a" * 40 + "b"], "a" * 200)]
    verdicts = json.loads(run(project, IGNORING, cases))
    for (lines, path), verdict in zip(cases, verdicts, strict=True):
        rules = Patterns(lines)
        assert verdict == [rules.excludes(path), rules.may_spare_within(path)], (lines, path)


def extracted(project, tmp_path, archives):
    for number, data in enumerate(archives):
        (tmp_path / f"{number}.tar").write_bytes(data)
    names = [str(tmp_path / str(number)) for number in range(len(archives))]
    return run(project, EXTRACTING, names).splitlines()


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_each_form_of_archive_is_read(project, tmp_path, form):
    name = f"{'d' * 90}/é\udcff{'f' * 80}"
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=form) as archive:
        archive.addfile(entry(name, "x" * 513, mode=0o4640)[0], io.BytesIO(b"x" * 513))
    assert extracted(project, tmp_path, [out.getvalue()]) == ["ok"]
    status = (tmp_path / "0" / name).stat()
    assert (status.st_size, status.st_mode, status.st_mtime) == (513, 0o100640, 1_700_000_000)


def test_no_archive_reaches_out_of_its_folder(project, tmp_path, seeded):
    (outside := tmp_path / "outside").mkdir()
    (kept := outside / "a").write_text("mine")
    before = [(each.stat().st_mode, each.stat().st_ctime_ns) for each in (outside, kept)]
    names = ["a", "b", "a/a", "b/a", "./a", "a/", ".", "../outside/a", str(kept), "b/../a"]
    targets = [*names, str(outside), "../outside", ".."]

    def member():
        name, target = seeded.choice(names[:7] * 4 + names), seeded.choice(targets)
        links = [link(name, target), link(name, target, tarfile.LNKTYPE)]
        return seeded.choice([entry(name, "theirs", mode=0o777), folder(name, 0o777), *links])

    def damaged(data):
        place = seeded.randrange(2048)
        return seeded.choice([data[:place], data[:place] + seeded.randbytes(1) + data[place + 1 :]])

    refused = [
        tar(link("a", str(outside)), entry("a/a", "theirs")),
        tar(link("a", str(kept)), link("b", "a", tarfile.LNKTYPE)),
        tar(entry("../outside/a", "theirs")),
        tar(entry("a", pax_headers={"comment": "x" * 300_000})),
        tar(entry("a", pax_headers={"size": "-5"})),
        tar(entry("a", pax_headers={"GNU.sparse.major": "1"})),
        tar(entry("a", "x" * 2000))[:1500],
    ]
    drawn = [tar(*(member() for _ in range(4))) for _ in range(200)]
    drawn += [damaged(tar(entry("é" * 60, "x"), member())) for _ in range(200)]
    said = extracted(project, tmp_path, refused + drawn)
    assert said[: len(refused)] == ["guest_error"] * len(refused)
    assert {"ok"} < set(said) <= {"ok", "guest_error", "file_error"}
    assert [(each.stat().st_mode, each.stat().st_ctime_ns) for each in (outside, kept)] == before
    assert (os.listdir(outside), kept.read_text()) == (["a"], "mine")
    assert os.listdir(tmp_path / str(len(refused) - 1)) == []
