import gzip
import io
import random

import e2b
import httpx
import pytest
from e2b import FilesystemEventType as Event
from e2b import FileType, Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.always]


def test_files_go_in_and_come_out_in_every_form(inside):
    files, big = inside.files, random.Random(1).randbytes(9 << 20)
    written = files.write("a/b.txt", "é")
    assert (written.name, written.path, written.type) == (
        "b.txt",
        "/home/user/a/b.txt",
        FileType.FILE,
    )
    assert files.read("~/a/b.txt") == "é"
    files.write("big", io.BytesIO(big))
    files.write("big", big[::-1])
    assert files.read("big", format="bytes") == big[::-1]
    files.write("big", b"x" * 5_000_000, gzip=True)
    assert b"".join(files.read("big", format="stream", gzip=True)) == b"x" * 5_000_000
    names = ["empty", 'd/a "b" \\ c;é.txt', "/tmp/x"]
    many = files.write_files([{"path": each, "data": each * (each != "empty")} for each in names])
    assert [files.read(each.path) for each in many] == ["", *names[1:]]
    assert many[1].path == f"/home/user/{names[1]}"
    with pytest.raises(e2b.FileNotFoundException):
        files.read("missing")
    for call in (lambda: files.read("a"), lambda: files.write("a", "is a folder")):
        with pytest.raises(e2b.InvalidArgumentException):
            call()


def test_entries_have_owners_links_and_metadata(inside):
    files = inside.files
    assert (files.make_dir("d/e"), files.make_dir("d/e")) == (True, False)
    assert files.write("d/f", "four", metadata={"by": "me"}).metadata == {"by": "me"}
    files.write("/home/user/d/e/roots", "", user="root")
    inside.commands.run("ln -s e d/link; ln -s nowhere d/lost; touch d/$'\\xff'")
    info = files.get_info("d/f")
    assert (info.size, info.mode, info.permissions) == (4, 0o644, "-rw-r--r--")
    assert (info.owner, info.group, info.metadata) == ("user", "user", {"by": "me"})
    listed = files.list("d", depth=2)
    assert [each.name for each in listed] == ["e", "roots", "f", "link", "lost", "?"]
    assert (listed[0].permissions, listed[1].owner) == ("drwxr-xr-x", "root")
    assert (listed[3].type, listed[3].symlink_target) == (FileType.SYMLINK, "/home/user/d/e")
    assert [each.name for each in files.list("d/link")] == ["roots"]
    assert files.rename("d/f", "new/g").metadata == {"by": "me"}
    files.write("new/g", "again")
    assert files.get_info("new/g").metadata is None
    for _ in range(2):
        files.remove("d")
    assert (files.exists("d"), files.exists("new")) == (False, True)
    for call in (files.get_info, files.list, files.watch_dir, lambda it: files.rename(it, "x")):
        with pytest.raises(e2b.FileNotFoundException):
            call("d")
    for call in (files.make_dir, files.list, files.watch_dir):
        with pytest.raises(e2b.InvalidArgumentException):
            call("new/g")


def test_a_watch_reports_what_inotify_does_and_outlasts_a_pause(sbx):
    files = sbx.files
    files.make_dir("w/deep")
    flat, deep = files.watch_dir("w"), files.watch_dir("w", recursive=True, include_entry=True)

    def news(watch):
        return [(each.type, each.name) for each in watch.get_new_events()]

    files.write("w/a", "1")
    assert news(flat) == [(Event.CREATE, "a"), (Event.CHMOD, "a"), (Event.WRITE, "a")]
    files.write("w/a", "2")
    assert {*news(flat)} == {(Event.WRITE, "a")}
    files.rename("w/a", "w/b")
    files.remove("w/b")
    assert news(flat) == [(Event.RENAME, "a"), (Event.CREATE, "b"), (Event.REMOVE, "b")]
    sbx.pause()
    sbx.connect()
    news(deep)
    files.write("w/deep/c", "123")
    last = deep.get_new_events()[-1]
    assert (last.name, last.entry.size, news(flat)) == ("deep/c", 3, [])
    flat.stop()
    with pytest.raises(e2b.SandboxException):
        flat.get_new_events()


def test_signed_urls_open_one_file_of_one_sandbox(sbx):
    other = Sandbox.create()
    other.files.write("a b.html", "other's")
    up = sbx.upload_url("a b.html", use_signature_expiration=60)
    assert httpx.post(up, files={"file": ("elsewhere", b"<b>mine")}).json()[0]["name"] == "a b.html"
    got = httpx.get(down := sbx.download_url("a b.html"))
    assert (got.text, got.headers["content-type"]) == ("<b>mine", "application/octet-stream")
    assert httpx.get(other.download_url("a b.html", "user")).text == "other's"
    for url in (up, down.replace("b.html", "c.html"), f"{down}&username=root", down.split("&")[0]):
        assert httpx.get(url).status_code == 401
    late = httpx.get(sbx.download_url("a b.html", use_signature_expiration=-5))
    assert late.json() == {"code": 401, "message": "signature is already expired"}
    httpx.post(sbx.upload_url("b"), content=b"1", auth=("root", ""))
    assert sbx.files.get_info("b").owner == "user"


def test_a_broken_upload_leaves_the_old_file(sbx):
    sbx.files.write("a", "old")
    noise, form = random.Random(1).randbytes(2 << 20), "multipart/form-data; boundary=b"
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    for body, headers in (
        (gzip.compress(noise)[:-100], {"Content-Encoding": "gzip"}),
        (part + noise, {"Content-Type": form}),
        (noise, {"Content-Encoding": "br"}),
    ):
        for name in "ab":
            assert (
                httpx.post(sbx.upload_url(name), content=body, headers=headers).status_code == 400
            )
    assert (sbx.files.read("a"), sbx.files.exists("b")) == ("old", False)


@pytest.mark.parametrize("again", ["path=", "path=other", "username="])
def test_a_signed_url_takes_no_second_path_or_user(sbx, again):
    url = sbx.upload_url("inbox/a.txt", user="user")
    answer = httpx.post(f"{url}&{again}", files={"file": ("other", b"x")})
    assert answer.status_code == 400
    assert not sbx.files.exists("other") and not sbx.files.exists("inbox/a.txt")
