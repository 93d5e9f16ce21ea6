import itertools
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from cloche import patches
from cloche.system import chunking, packs, sparse

NOISE = random.Random(1).randbytes(3 << 20)
slices = st.builds(
    lambda at, size: NOISE[at << 9 :][:size], st.integers(0, 99), st.integers(1, 1 << 20)
)
runs = st.lists(
    slices | st.integers(1, 3 << 20) | st.builds(bytes, st.integers(1, 1 << 19)), max_size=6
)
texts = st.lists(
    st.sampled_from(["a\n", "b\n", "\r\n", "\n", "é", "\f", "-- x\n", "\\ \n"]), max_size=30
)


def chunks(*pieces):
    chunker = chunking.Chunker()
    return [chunk for piece in pieces for chunk in chunker.feed(piece)] + list(chunker.finish())


@settings(max_examples=20)
@given(st.lists(st.integers(0, len(NOISE)), max_size=4))
def test_cuts_do_not_depend_on_how_a_stream_arrives(places):
    ends = [0, *sorted(places), len(NOISE)]
    found = chunks(*(NOISE[start:end] for start, end in itertools.pairwise(ends)))
    assert found == chunks(NOISE) and b"".join(found) == NOISE
    assert all(chunking.SMALLEST <= len(chunk) <= chunking.LARGEST for chunk in found[:-1])


@settings(max_examples=20)
@given(st.integers(0, len(NOISE) >> 9), st.integers(1, 40))
def test_an_insertion_changes_only_the_chunks_near_it(block, count):
    changed = NOISE[: block << 9] + b"x" * (count << 9) + NOISE[block << 9 :]
    assert len(set(chunks(changed)) - set(chunks(NOISE))) <= 4


@settings(max_examples=25)
@given(st.lists(runs, min_size=1, max_size=4))
def test_each_version_reads_back_after_the_earlier_ones_have_gone(versions):
    with tempfile.TemporaryDirectory() as name:
        earlier = []
        for number, version in enumerate(versions):
            packs.write_packed(version, folder := Path(name, str(number)), earlier)
            for each in earlier:
                shutil.rmtree(each)
            sparse.write_runs(packs.read_packed(folder), plain := Path(name, f"{number}.plain"))
            wanted, earlier = b"".join(sparse.spelt_out(version)), [folder]
            assert plain.read_bytes() == b"".join(sparse.spelt_out(sparse.runs_of(plain))) == wanted


def test_a_damaged_pack_is_not_handed_on(tmp_path):
    packs.write_packed([NOISE], tmp_path / "old")
    max((tmp_path / "old").iterdir(), key=lambda path: path.stat().st_size).write_bytes(b"rot")
    packs.write_packed([NOISE], tmp_path / "new", [tmp_path / "old"])
    assert b"".join(packs.read_packed(tmp_path / "new")) == NOISE


@settings(max_examples=50)
@given(texts, texts, st.sampled_from(["/f", "/a b", '/"é\n']))
def test_git_applies_a_patch_and_gets_the_new_text(before, after, path):
    old, new = ("".join(each).encode() for each in (before, after))
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name + path)).write_bytes(old)
        if patch := patches.unified(path, old, new):
            subprocess.run(["git", "apply"], cwd=name, input=patch.encode(), check=True)
        assert file.read_bytes() == new
