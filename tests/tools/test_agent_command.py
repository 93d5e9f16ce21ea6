"""`cloche agent`, with the scripted agent, whose prompt is a shell line."""

import json
import os
import pty
import re
import subprocess

import pytest

from cloche import Agent, Sandbox, Snapshot

from ..support.installation import CLOCHE
from ..support.serving import as_root
from ..support.waiting import eventually
from .conftest import SCRIPTED

pytestmark = pytest.mark.usefixtures("scripted")


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "my project").mkdir()
    files = {".gitignore": ".env\nbuild/\n", "a.txt": "one\n", "b.txt": "two\n", "old/c.txt": "3"}
    for name, text in (files | {".env": "TOKEN=1"}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    git = (
        "git init -q; git config http.token s3cret; git add .; git -c user.name=t -c user.email=t@t"
    )
    subprocess.run(["sh", "-ec", f"{git} commit -qm 'the first'"], cwd=folder, check=True)
    return folder


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def run(shared, project, prompt, *flags, code=0):
    return shared.cli("agent", "run", "scripted", project, "-p", prompt, *flags, code=code)


def kept_by(done):
    return re.search(r"kept (\w+)", done.stderr)[1]


def test_an_agent_s_diff_is_shown_and_applied_and_nothing_is_left(shared, engine, project):
    before = contents(project)
    work = (
        "echo 1 >> a.txt; rm -r old; chmod +x b.txt; mkdir -p new build; printf '\\0' > new/é; "
        "mkdir build/__pycache__; touch build/__pycache__/junk; "
        "ln -s ../a.txt new/link; (git log --format=%s; ls -A; "
        "git config http.token) > /tmp/seen; mv /tmp/seen .; echo evil > .git/hooks/pre-commit"
    )
    done = run(shared, project, work, "--apply", "--test", "touch by-tests; grep 1 a.txt")
    assert "+++ b/a.txt\n@@ -1,1 +1,2 @@\n one\n+1\n" in done.stdout
    assert "# changed b.txt (executable)\n" in done.stdout
    assert done.stdout.endswith("# 6 files changed, tests pass\n")
    seen = b"the first\n.git\n.gitignore\na.txt\nb.txt\nbuild\nnew\n"
    del before["old/c.txt"]
    assert contents(project) == before | {"a.txt": b"one\n1\n", "new/é": b"\0", "seen": seen}
    assert os.readlink(project / "new/link") == "../a.txt"
    assert os.access(project / "b.txt", os.X_OK)
    assert not (project / "old").exists()
    assert (Sandbox.list(), Snapshot.list(), list(shared.home.projects.iterdir())) == ([], [], [])


def test_applying_spares_changes_made_here_and_never_leaves_the_project(shared, project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    work = (
        "for f in a.txt b.txt both .env; do echo theirs > $f; done; rm old/c.txt .gitignore; "
        "mkdir .GIT .git. swapped; touch .GIT/config .git./config swapped/file; "
        f"ln -s {outside} far; ln -s .. up; ln -s .git/config cfg; ln -s . dot; ln -s dot/.. sly"
    )
    box = kept_by(run(shared, project, work))
    for name in ("a.txt", "both", "old/c.txt"):
        (project / name).write_text("mine")
    (project / "swapped").symlink_to(outside)
    before = contents(project)
    assert "no terminal" in shared.cli("agent", "apply", box, code=125).stderr
    changes = json.loads(shared.cli("agent", "diff", box, "--json").stdout)
    assert [it["path"] for it in changes if not it["held_back"]] == [".gitignore", "b.txt", "dot"]
    said = shared.cli("agent", "apply", box, "--yes", code=1).stderr
    assert "mine" not in next(it["patch"] for it in changes if it["path"] == "both")
    assert "held back a.txt: it has changed here meanwhile" in said
    del before[".gitignore"]
    assert contents(project) == before | {"b.txt": b"theirs\n"}
    assert sorted(it.name for it in project.iterdir() if it.is_symlink()) == ["dot", "swapped"]
    assert list(outside.iterdir()) == []
    assert Sandbox.get(box).files.read_text("my project/a.txt") == "theirs\n"
    shared.cli("agent", "discard", box)
    assert (Sandbox.list(), Snapshot.list()) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "told", "code"),
    [
        (
            "git checkout -qb x; touch n; git add n; git commit -qm n; git checkout -q main",
            "branch",
            0,
        ),
        ("mkdir build; echo report > build/report", "ignores them: build/report", 0),
        ("cd ..; mv my* renamed", "no longer at /home/user/my project", 1),
    ],
)
def test_work_that_a_diff_cannot_bring_is_kept(shared, project, work, told, code):
    before, done = contents(project), run(shared, project, work, "--apply", code=code)
    assert told in done.stdout + done.stderr
    assert (Sandbox.get(kept_by(done)).state, contents(project)) == ("paused", before)
    shared.cli("agent", "discard", kept_by(done))


@pytest.mark.slow
def test_a_folder_of_a_repository_keeps_its_rules_and_can_be_applied_twice(shared, project):
    work = "echo 4 >> c.txt; touch brief; mkdir build; touch build/x"
    box = kept_by(run(shared, project / "old", work, "--apply", "--keep"))
    assert contents(project / "old") == {"c.txt": b"34\n", "brief": b""}
    shared.cli("agent", "prompt", box, "scripted", "echo 5 >> c.txt; rm -r brief build")
    shared.cli("agent", "apply", box, "--yes")
    assert contents(project / "old") == {"c.txt": b"34\n5\n"}


@pytest.mark.slow
def test_a_repository_under_another_name_and_a_home_folder_are_guarded(shared, project):
    subprocess.run(["git", "init", "-q", "--separate-git-dir=.bare"], cwd=project, check=True)
    work = "test -e .bare || { mkdir -p .bare/hooks; touch .bare/hooks/pre-commit; }"
    done = run(shared, project, work, "--apply", code=1)
    assert "held back .bare/hooks/pre-commit: it is in .git" in done.stderr
    shared.cli("agent", "discard", kept_by(done))
    refused = shared.cli("agent", "run", "scripted", project, env={"HOME": str(project)}, code=125)
    assert "is no project" in refused.stderr


def test_attempts_run_in_forks_and_the_one_that_passes_is_applied(shared, tmp_path):
    (project := tmp_path / "plain").mkdir()
    (project / "Makefile").write_text("test:\n\ttest `hostname` != `cat /tmp/parent`\n")
    flags = ("--attempts=2", "--setup", "hostname > /tmp/parent", "--apply", "--json")
    report = json.loads(run(shared, project, "hostname > who", *flags).stdout)
    failed, passed = report["attempts"]
    assert (failed["tests"]["exit_code"], passed["tests"]["exit_code"]) == (2, 0)
    assert failed["changes"][0]["patch"] != passed["changes"][0]["patch"]
    assert report["applied"] == passed["sandbox"]
    assert f"+{(project / 'who').read_text()}" in passed["changes"][0]["patch"]
    assert Sandbox.list() == []


def test_with_no_prompt_the_user_gets_the_agent_s_terminal_and_then_the_review(shared, project):
    Agent.register("own", SCRIPTED, terminal=["sh", "-c", "echo ready; head -n 1 > a.txt"])
    assert "no terminal" in shared.cli("agent", "run", "own", project, code=125).stderr
    ours, theirs = pty.openpty()
    streams, seen = dict.fromkeys(("stdin", "stdout", "stderr"), theirs), bytearray()
    with subprocess.Popen([CLOCHE, "agent", "run", "own"], cwd=project, **streams) as cli:
        os.close(theirs)
        for awaited, typed in ((b"ready", b"typed \x1b[2J\r"), (b"[y/N]", b"y\n")):
            seen.clear()
            while awaited not in seen:
                seen += os.read(ours, 4096)
            os.write(ours, typed)
        assert cli.wait(60) == 0
    os.close(ours)
    assert b"+typed \\x1b[2J" in seen
    assert (project / "a.txt").read_text() == "typed \x1b[2J\n"


@pytest.mark.slow
@as_root
def test_a_mounted_project_is_changed_in_place(install, project):
    private = install(f"pool.size = 0\nmounts.writable = [{json.dumps(str(project))}]")
    Agent.register("scripted", SCRIPTED)
    done = run(private, project, "sudo sh -c 'echo 1 > a.txt; touch .git/x'", "--mount")
    assert done.stdout == "# added .git/x\n# changed a.txt\n"
    assert (project / "a.txt").read_text() == "1\n"


@pytest.mark.slow
def test_an_agent_is_driven_from_the_command_line(shared):
    box = Sandbox.create().id
    shared.cli("agent", "start", box, "scripted", "--permissions=ask")
    shared.cli("agent", "prompt", box, "scripted", "-", "--detach", input="echo hello")
    (request,) = eventually(lambda: Sandbox.get(box).agent("scripted").requests)
    assert request["id"] in shared.cli("agent", "ls", box).stdout
    shared.cli("agent", "answer", box, "scripted", request["id"], "allow")
    failed = shared.cli("agent", "prompt", box, "scripted", "fail", code=1)
    assert "[error] the model is away" in failed.stderr
    history = shared.cli("agent", "logs", box, "scripted")
    assert history.stdout == "It is done.\n"
    assert "[execute] echo hello: completed" in history.stderr
