import contextlib
import io
import os
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloche import ClocheError, GuestError
from cloche.client.local_files import extract, replacing

names = st.lists(
    st.sampled_from(["a", "b", "..", ".", "outside", "f", "@"]), min_size=1, max_size=3
)
kinds = st.sampled_from(
    [tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE]
)


def facts(*paths):
    return [(s.st_mode, s.st_mtime_ns, s.st_nlink, s.st_size) for s in map(os.lstat, paths)]


@given(st.lists(st.tuples(kinds, names, names), max_size=6))
@settings(max_examples=500)
def test_no_archive_reads_or_changes_anything_outside_the_target(members):
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        (target := top / "target").mkdir()
        (outside := top / "outside").mkdir()
        (outside / "f").write_text("private")
        (target / "b").symlink_to(outside)
        archive, before = io.BytesIO(), facts(top, outside, outside / "f")
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for kind, path, link in members:
                info = tarfile.TarInfo("/".join(path).replace("@", str(outside)))
                info.type, info.mode = kind, 0o6777
                info.linkname = "/".join(link).replace("@", str(outside))
                tar.addfile(info)
        archive.seek(0)
        with contextlib.suppress(ClocheError):
            extract(archive, target)
        assert facts(top, outside, outside / "f") == before
        for folder, _, files in os.walk(target):
            for path in (Path(folder, each) for each in files):
                assert path.is_symlink() or (path.is_file() and not path.read_bytes())


def test_a_header_that_claims_a_huge_size_is_refused(tmp_path):
    info = tarfile.TarInfo("x")
    info.type, info.size = tarfile.XHDTYPE, 1 << 32
    with pytest.raises(GuestError, match="oversized"):
        extract(io.BytesIO(info.tobuf(tarfile.USTAR_FORMAT)), tmp_path)


def test_nobody_else_can_read_a_download_until_it_is_whole(tmp_path):
    with replacing(tmp_path / "file", 0o644, 0):
        assert [draft.stat().st_mode & 0o777 for draft in tmp_path.iterdir()] == [0o600]
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o644
