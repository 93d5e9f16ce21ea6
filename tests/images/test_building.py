"""Dockerfiles, built in real sandboxes."""

import gzip
import json
import subprocess
import tarfile

import pytest

import cloche
from cloche import Image, Sandbox
from cloche.images import runtime

from ..support.installation import CLOCHE
from ..support.waiting import eventually
from . import making
from .registries import serving

EVERYTHING = r"""# syntax=docker/dockerfile:1
ARG BASE=base
ARG GREETING=unused

FROM ${BASE} AS Common
MAINTAINER someone
COPY passwd group /etc/
ENV FIRST="one two" SECOND=$FIRST
ENV OLD_FORM some value
ONBUILD RUN echo triggered > /trigger

FROM common AS maker
ARG GREETING TARGETOS
RUN mkdir /out && \
    # A comment in the middle.
    echo "$GREETING from $TARGETOS" > /out/greeting && chown 5:6 /out/greeting

FROM base AS never
RUN exit 1

FROM common
SHELL ["/bin/sh", "-ec"]
WORKDIR /srv
USER app
WORKDIR app
COPY --from=maker /out/ .
COPY --from=base /bin/true /trigger-free/
COPY --chown=app:extra --chmod=640 src/*.txt ./texts/
ADD bundle.tar.gz unpacked
COPY <<EOF <<'RAW' ./
$FIRST "quoted"
EOF
$FIRST
RAW
RUN <<EOF
id -un > who
pwd >> who
EOF
RUN <<-EOF
	#!/bin/awk -f
	BEGIN { print 6 * 7 > "answer" }
	EOF
RUN cat <<A > both && cat <<B >> both
$OLD_FORM
A
b
B
RUN ["ln", "-s", "greeting", "link"]
LABEL "a b"=c version=${VERSION:-1.0}
EXPOSE 80 53/udp
VOLUME /data
STOPSIGNAL SIGINT
HEALTHCHECK --interval=5s CMD test -e who
ENTRYPOINT ["cat"]
CMD ["link"]
"""
FILES = {
    "passwd": making.PASSWD,
    "group": making.GROUP,
    "src/a.txt": "a",
    "src/private.txt": "no",
    "src/b.md": "no",
    ".dockerignore": "**/private*\n",
    "bundle.tar.gz": gzip.compress(making.tar(making.entry("in/bundle", "packed"))),
}


def out(image, line, **options):
    with Sandbox.create(image) as box:
        return box.run(line, check=True, **options).stdout


def ran(log):
    """The lines of the steps that were not cached."""
    steps = [line for line in log.splitlines() if " RUN " in line or " COPY " in line]
    return [int(line[6:].partition("]")[0]) for line in steps if not line.endswith("(cached)")]


@pytest.mark.always
def test_every_instruction_does_what_it_does_for_docker(engine, build):
    image = build(EVERYTHING, FILES, args={"GREETING": "hello"})
    box = Sandbox.create(image)
    assert box.run([], entrypoint=True).stdout == "hello from linux\n"
    assert box.run("cat who answer both EOF RAW /trigger unpacked/in/bundle").stdout.split(
        "\n"
    ) == [
        *("app", "/srv/app", "42", "some value", "b", 'one two "quoted"', "$FIRST", "triggered"),
        "packed",
    ]
    assert box.run("stat -c '%n %u:%g %a' /srv . greeting texts/* /trigger-free/*").stdout == (
        "/srv 0:0 755\n. 1234:2345 755\ngreeting 5:6 644\ntexts/a.txt 1234:77 640\n"
        "/trigger-free/true 0:0 755\n"
    )
    assert {key: value for key, value in image.settings.items() if value} == {
        "user": "app",
        "usual_user": "root",
        "workdir": "/srv/app",
        "env": {"FIRST": "one two", "SECOND": "", "OLD_FORM": "some value"},
        "entrypoint": ["cat"],
        "cmd": ["link"],
        "shell": ["/bin/sh", "-ec"],
        "labels": {"maintainer": "someone", "a b": "c", "version": "1.0"},
        "ports": ["53/udp", "80/tcp"],
        "volumes": ["/data"],
        "healthcheck": ["CMD-SHELL", "test -e who"],
        "stop_signal": "SIGINT",
    }
    assert out(build(EVERYTHING, FILES, name="part", target="MAKER"), "cat /out/*") == (
        "unused from linux\n"
    )


CHANGES = """FROM base
COPY lower /
RUN mkdir -p /made/deep /swap && echo 1 > /made/deep/a && echo 1 > /made/b && echo 1 > /swap/x
RUN rm -r /bin/vi /made/deep && echo 2 > /made/b && ln /made/b /made/c && chmod 700 /swap
RUN rm -r /kept && mkdir /kept && touch /kept/new; sleep 1000 &
RUN touch /kept/newer && mv /swap /moved && echo file > /swap && ! pidof sleep
COPY late /made/
RUN cat /made/late >> /made/b
"""
LISTING = "cd /; test ! -e bin/vi; find kept made moved swap | sort; cat made/c; stat -c %a moved"


@pytest.mark.slow
def test_each_step_keeps_its_own_changes_and_no_more(engine, build, tmp_path):
    making.layout(tmp_path / "with", making.busybox(), [making.entry("kept/old")])
    Image.load(tmp_path / "with", "base")
    expected = "kept kept/new kept/newer made made/b made/c made/late moved moved/x swap 2 {} 700"
    for late, steps in (("3\n", [2, 3, 4, 5, 6, 7, 8]), ("4\n", [7, 8])):
        image = build(CHANGES, {"lower": "", "late": late})
        assert out(image, LISTING).split() == expected.format(late).split()
        assert ran(build.log) == steps
    assert not out(image, "grep -v ^127 /etc/hosts | grep sb; true")


@pytest.mark.slow
def test_an_unchanged_step_is_not_run_again(build, tmp_path):
    text = "FROM base\nRUN mkdir /o; head -c9 /dev/urandom | base64 >/o/a\nARG N=1\nCOPY f /\n"
    text += "RUN cat /f > /o/b; echo $N >> /o/b\n"
    first = build(text, {"f": "x"})
    assert (build(text, {"f": "x", "other": ""}).id, ran(build.log)) == (first.id, [])
    random = out(first, "cat /o/a")
    assert out(build(text, args={"N": "2"}), "cat /o/*") == f"{random}x2\n"
    assert ran(build.log) == [5]
    (tmp_path / "context/f").chmod(0o755)
    build(text)
    assert ran(build.log) == [4, 5]
    assert out(build(text, no_cache=True), "cat /o/a") != random
    fresh = out("built", "cat /o/a")
    assert out(build(text, args={"N": "2"}), "cat /o/*") == f"{fresh}x2\n"
    assert Image.prune().freed_bytes > 0
    build(text)
    assert ran(build.log) == [2, 4, 5]


MOUNTS = """FROM base
RUN --mount=type=secret,id=token --mount=type=secret,id=token,env=T \\
    --mount=type=secret,id=absent test "$T" = "$(cat /run/secrets/token)" && echo ${#T} > /length
RUN --mount=type=cache,target=/var/cache/x --mount=type=tmpfs,dst=/scratch \\
    echo cached > /var/cache/x/f && touch /scratch/f
RUN --mount=type=cache,target=/var/cache/x --mount=target=/src,source=lib \\
    --mount=from=base,source=/bin/busybox,target=/tool/echo \\
    cat /var/cache/x/f /src/g > /seen && /tool/echo bound >> /seen && touch /src/h
USER 1000
RUN --mount=type=secret,id=token,uid=1000,target=/tmp/t test -r /tmp/t
"""


def test_mounts_serve_one_step_and_a_secret_leaves_no_trace(engine, build, shared):
    token = "Zq81-a-build-secret"
    image = build(MOUNTS, {"lib/g": "given\n"}, build_secrets={"token": token})
    assert out(image, "cat /length /seen; ls -A /tmp / | grep -vx usr").split() == [
        *("19", "cached", "given", "bound", "/:"),
        *(".cloche", "bin", "dev", "etc", "length", "proc", "seen", "sys", "tmp"),
        "/tmp:",
    ]
    home = shared.home
    places = [home.images, home.build_cache, home.log, *home.root.glob("control.db*")]
    assert subprocess.run(["grep", "-rqF", token, *places]).returncode == 1
    with pytest.raises(cloche.BuildError, match=r"line 2.*'key' is required"):
        build("FROM base\nRUN --mount=type=secret,id=key,required true")


PLANNED = """FROM base AS planner
COPY source /
RUN head -n1 /source > /recipe
FROM base
COPY --from=planner /recipe /
RUN --mount=type=cache,target=/store cp /recipe /store/fetched
COPY source /
RUN --mount=type=cache,target=/store cat /store/fetched /source > /result
"""


def test_a_copy_from_a_stage_goes_by_its_files_and_a_cache_mount_lasts(build):
    build(PLANNED, {"source": "needs\none\n"})
    assert out(build(PLANNED, {"source": "needs\ntwo\n"}), "cat /result") == "needs\nneeds\ntwo\n"
    assert ran(build.log) == [2, 3, 7, 8]


HABITS = """FROM scratch
COPY --from=base / /
ENV V=1
ARG V=2
WORKDIR /gone
RUN rmdir /gone && echo old > /db && mkdir -p /usr/local/share/ca-certificates && ln -s real /link
RUN echo "$PWD $V" > /seen && {python} -Ic "import mmap; f = open('/db', 'r+'); \\
    mmap.mmap(f.fileno(), 0)[:3] = b'new'"
COPY --chmod=a+x,u-w f /link
COPY f /usr/local/share/ca-certificates
ADD implied.tar /
"""


def test_what_dockerfiles_commonly_lean_on(engine, build):
    text = HABITS.format(python=" ".join(runtime.python()))
    image = build(text, {"f": "", "implied.tar": making.tar(making.entry("tmp/in"))})
    look = "cat /db /seen; stat -c %a /real /tmp /usr/local/share/ca-certificates/f; echo $V"
    assert out(image, look).split() == ["new", "/gone", "2", "555", "1777", "644", "1"]


def test_a_dockerfile_from_windows_or_in_lower_case_builds_the_same(build):
    text = "FROM base\nCOPY f /\nRUN <<E\necho a > /a\nE\nRUN echo \\\n\n  b > /b\nCMD cat /a /b\n"
    files = {"f": "", "g": "", ".dockerignore": "\ufeff*\r\n\r\n!f\r\n"}
    clean, windows = build(text, files), text.replace("\n", "\r\n")
    assert out(clean, [], entrypoint=True) == "a\nb\n"
    lower = text.replace("FROM", "from").replace("RUN", "  run").replace("COPY", "Copy")
    for other in (windows.encode("utf-8-sig"), windows.encode("utf-16"), f"\n\n{lower}"):
        assert build(other).digest == clean.digest
    assert Image.build("text", dockerfile="\ufeffFROM base\r\nUSER 7\r\n").settings["user"] == "7"


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("FROM base\nRUN true\n\nFORM x", "Build", "line 4: 'FORM' is no instruction: is it FROM"),
        ("FROM base\nRUN true\nRUN echo why; exit 3", "Build", r"(?s)line 3.*code 3.*why"),
        ("FROM base\nCOPY absent /", "Build", "line 2.*'absent' is not in the build's folder"),
        ("FROM base\nCOPY ../../etc/hostname /", "Build", "line 2.*is not in the build's folder"),
        ("FROM base\nCOPY --chown=nobody Dockerfile /", "Build", "line 2.*no 'nobody'"),
        ("FROM base\nUSER nobody\nRUN true", "Build", "line 3.*no user 'nobody'"),
        ("FROM base\nRUN --mount=type=ssh true", "Build", "line 2.*'ssh' is not supported"),
        ("FROM base AS a\nCOPY --from=b / /\nFROM a AS b", "Build", "needs this one"),
        ("FROM scratch\nRUN true", "Build", "line 2.*no program '/bin/sh'"),
        ("FROM --platform=linux/s390x base", "Build", "line 1.*not linux/s390x"),
        ("\nFROM nosuch:1", "ImageNotFound", "line 2.*nosuch:1"),
        ('FROM base\nCOPY ["Dockerfile", "/\\ud800"]', "Build", "line 2.*surrogate"),
        ("# nothing", "Build", "no FROM"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_the_old_image_stays(build, shared, text, kind, cause):
    before = build("FROM base\nLABEL a=b")
    with pytest.raises(getattr(cloche, f"{kind}Error"), match=cause):
        build(text)
    assert (Image.get("built").id, Sandbox.list()) == (before.id, [])
    eventually(lambda: not list(shared.home.scratch.glob("*")))


@pytest.mark.slow
def test_a_build_has_the_network_that_its_policy_gives(install, busybox, tmp_path):
    archive = making.tar(making.entry("inner", "unpacked"))
    with serving(lambda request: request.reply(200, archive)) as place:
        install(f'pool.size = 0\nnetwork.allow_private = "{place}"')
        Image.load(busybox, "base")
        url = f"http://{place.replace('127.0.0.1', 'host.cloche.internal')}/a.tar"

        def build(line, **options):
            return Image.build("built", dockerfile=f"FROM base\n{line}", **options)

        with pytest.raises(cloche.BuildError, match=r"network refused host\.cloche\.internal"):
            build(f"RUN wget {url}")
        with pytest.raises(cloche.DownloadError, match=r"line 2.*no rule allows"):
            build(f"ADD {url} /")
        allowed = {"network": {"allow": ["host.cloche.internal"]}}
        steps = f"RUN --network=none ! wget {url}\nRUN wget -O /got {url}\nADD --unpack {url} /u/\n"
        image = build(f"{steps}ADD --checksum={making.digest(archive)} {url} /", **allowed)
        assert out(image, "cmp /got /a.tar && cat /u/inner") == "unpacked"
        with pytest.raises(cloche.BadImageError, match=r"line 2.*should have"):
            build(f"ADD --checksum={making.digest(b'')} {url} /", **allowed)

        sources = f"RUN mkdir /etc/apk; echo {url} http://127.0.0.1:9 > /etc/apk/repositories"
        network = Sandbox.create(build(sources)).network
        assert network.explain(url).allowed
        assert "closed" in network.explain("http://127.0.0.1:9").reason


def test_the_log_is_streamed_and_a_build_ends_with_its_client(base, shared, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM base\nRUN touch /a\nRUN echo begun; sleep 600\n")
    argv = [CLOCHE, "image", "build", "-t", "slow", str(tmp_path)]
    with subprocess.Popen(argv, env=shared.env, stderr=subprocess.PIPE, text=True) as client:
        assert "begun\n" in client.stderr
        assert [box.tags for box in Sandbox.list()] == [{"cloche.build": "slow:latest"}]
        with pytest.raises(cloche.InUseError):
            base.delete()
        client.kill()
    eventually(lambda: not Sandbox.list() and not list(shared.home.scratch.glob("*")))
    text = "FROM base\nRUN touch /a\nARG A\nRUN --mount=type=secret,id=s,env=S echo $A $S\n"
    flags = ["-f", "-", "--build-arg=A=arg", "--secret=id=s,env=HOME", "--json", str(tmp_path)]
    done = shared.cli("image", "build", "-t", "slow", *flags, input=text, env={"HOME": "/h"})
    assert (ran(done.stderr), json.loads(done.stdout)["name"]) == ([4], "slow:latest")
    assert "arg /h\n" in done.stderr


def test_over_rest_the_upload_has_the_dockerfile_and_its_links_lead_nowhere(base, shared):
    context = making.tar(
        making.entry("sub/File", "FROM base\r\nCOPY . /all/\r\nCOPY out/hostname /\r\n", uid=9),
        making.entry(".dockerignore", "*.key"),
        making.entry("a.key"),
        making.entry("etc/hostname", "the upload's"),
        making.link("out", "/etc"),
        making.entry("null", kind=tarfile.CHRTYPE),
    )
    with shared.http() as http:
        upload = http.post("/v1/uploads", content=gzip.compress(context)).json()["id"]
        body = {"name": "a/b:c", "upload": upload, "file": "sub/File"}
        last = json.loads(http.post("/v1/images/build", json=body).text.splitlines()[-1])
        assert last["image"] == http.get("/v1/images/a/b:c").json()
        assert http.post("/v1/images/build", json=body).json()["code"] == "not_found"
    assert out("a/b:c", "ls /all; cat /hostname; stat -c ' %u' /all/sub/File") == (
        "etc\nout\nsub\nthe upload's 0\n"
    )


@pytest.mark.slow
def test_a_built_in_image_can_be_extended(shared, build):
    text = "FROM default\nRUN id -un > /who && echo '#own' >> /etc/ssl/certs/ca-certificates.crt\n"
    image = build(text + "RUN python3 -c \"import os; os.setxattr('/who', 'user.a', b'b')\"")
    check = (
        "id -un; cat /who; sudo -n true; python3 -c \"print(__import__('os').listxattr('/who'))\""
    )
    assert out(image, check) == "user\nroot\n['user.a']\n"
    authority = json.loads((shared.home.gateway / "authority.json").read_text())["certificate"]
    layers = [path.read_text("latin-1") for path in shared.home.build_cache.iterdir()]
    assert sum("#own" in each for each in layers) == 1
    assert not any(authority.splitlines()[2] in each or "nameserver" in each for each in layers)
