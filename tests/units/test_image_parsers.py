"""Dockerfiles, patterns, names and layers, whatever they hold."""

import contextlib
import gzip
import io
import posixpath
import subprocess
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloche import BadImageError, BuildError, InvalidArgumentError
from cloche.dockerignore import Patterns
from cloche.images.dockerfile import words
from cloche.images.dockerfile.mounts import Mount
from cloche.images.dockerfile.parser import Dockerfile, Mistake
from cloche.images.dockerfile.scope import Scope
from cloche.images.files import layers
from cloche.images.files.tree import Extent, Tree, walk
from cloche.images.files.unpacking import Allowance, read_archive
from cloche.images.references import Reference

from ..images import making

VARIABLES = {"A": "a.b.c", "E": "", "S": "x  y"}
PIECES = [
    *("FROM a", "RUN ", "env ", "ARG ", "COPY ", "ONBUILD ", "CMD ", "LABEL ", "HEALTHCHECK "),
    *("EXPOSE ", "WORKDIR ", "--mount=", "type=cache,", "target=", "--from=", "<<E", "<<-'E'", "E"),
    *(
        "\n",
        "\n",
        "\\\n",
        " ",
        "#",
        "=",
        '"',
        "'",
        "\\",
        "[",
        "]",
        "$A",
        "${A",
        ":-",
        "/",
        "}",
        "*",
    ),
]


def texts(pieces):
    return st.lists(st.sampled_from(pieces), max_size=25).map("".join)


def meaning(text):
    try:
        found = Dockerfile.parse(text)
    except BuildError as error:
        assert "line" in error.message or "no FROM" in error.message
        return error.message
    scope = Scope.before_stages(found, VARIABLES)
    for step in (step for stage in found.stages for step in stage.steps):
        with contextlib.suppress(Mistake):
            scope.apply(step)
            scope.words_of(step)
            [Mount.parse(each, scope) for each in step.all_of("mount")]
    return found


@settings(max_examples=500)
@given(texts(PIECES))
def test_any_text_is_a_dockerfile_or_a_mistake_and_the_same_from_windows(text):
    whole = f"FROM a\n{text}"
    assert meaning(whole) == meaning("\ufeff" + whole.replace("\n", "\r\n"))


WORDS = ["a", ".", "$A/", "${S}", "$U-", "'$A \"'", '"$S \'\\$"', "\\ ", "\\$", "${E:-d}", "${E-d}"]
WORDS += ["${U:+p}", "${A+p}", "${U:-${A}}", "${A#*.}", "${A##*.}", "${A%.*}", "${A%%.*}"]
WORDS += ["${A/./_}", "${A//./}"]


@settings(max_examples=60)
@given(texts(WORDS))
def test_a_word_expands_as_in_a_shell(word):
    argv = ["/bin/bash", "--norc", "-c", f'v={word}; printf %s "$v"']
    expected = subprocess.check_output(argv, env=VARIABLES, text=True)
    assert words.expand(word, VARIABLES, "\\") == expected


def test_another_escape_and_bounds():
    (stage,) = Dockerfile.parse("# Escape = `\nFROM a\nRUN b\\ `\n c\nRUN echo $((1 << 2))").stages
    assert [each.text for each in stage.steps] == ["b\\  c", "echo $((1 << 2))"]
    for text in ("${A:-" * 100, "$A" * 20):
        with pytest.raises(Mistake, match="over"):
            words.expand(text, {"A": "a" * 100_000}, "\\")


@pytest.mark.parametrize(
    ("patterns", "excluded", "kept"),
    [
        ("node_modules", "node_modules node_modules/a/b", "a/node_modules node_modules2"),
        ("*.md\n!README.md", "a.md", "README.md docs/a.md"),
        ("**/*.py[cod]", "a.pyc x/y/a.pyo", "a.py"),
        ("**.log", "a.log x/a.log", "a.logs"),
        ("# a\n /build/ \n./tmp?", "build/a tmp1", "a tmp"),
        ("*\n!src\nsrc/**/test", "a src/test src/x/test/y", "src src/a"),
        ("a/**", "a/b a/b/c", "a b"),
        ("[^a]\n\\*x", "b *x", "a yx"),
    ],
)
def test_dockerignore(patterns, excluded, kept):
    ignored = Patterns(patterns.splitlines())
    assert [*filter(ignored.excludes, [*excluded.split(), *kept.split()])] == excluded.split()


@given(
    texts(["a", "B", "/", "library/", ":", "5000", ".", "localhost", "-", "@sha256:" + "0" * 64])
)
def test_a_reference_reads_back_as_itself(text):
    with contextlib.suppress(InvalidArgumentError):
        found = Reference.parse(text)
        assert ".." not in found.repository
        assert Reference.parse(str(found)) == found


NAMES = st.lists(st.sampled_from(["a", "b", ".", ".wh.a", ".wh..wh..opq", ""]), max_size=3)
TARGETS = st.lists(st.sampled_from(["a", "b", "..", ""]), min_size=1, max_size=4)
KINDS = [tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE]
MEMBERS = st.builds(
    lambda name, kind, target: making.link("/".join(name), "/".join(target), kind),
    NAMES,
    st.sampled_from(KINDS),
    TARGETS,
)


@pytest.fixture(scope="module")
def members_of(tmp_path_factory):
    allowance = Allowance(tmp_path_factory.mktemp("layers"), 1 << 40)

    def read(data):
        (path := allowance.new_path()).write_bytes(data)
        return read_archive(Extent.whole(path), allowance, "it")[0]

    return read


@settings(max_examples=200)
@given(st.lists(st.lists(MEMBERS, max_size=5), max_size=3))
def test_any_layers_give_an_archive_that_leads_nowhere(members_of, stack):
    tree = Tree()
    with contextlib.suppress(BadImageError):
        for layer in stack:
            layers.apply_oci(tree, members_of(making.tar(*layer)))
    folders = {""}
    with tarfile.open(fileobj=io.BytesIO(b"".join(layers.tar_pieces(walk(tree.root))))) as packed:
        for each in packed:
            assert posixpath.dirname(each.name) in folders
            assert posixpath.basename(each.name) in ("a", "b")
            folders |= {each.name} if each.isdir() else set()


WHOLE = making.tar(making.entry("a" * 120, "data", uid=1 << 30), making.link("b", "a"))[:3584]


@settings(max_examples=200)
@given(st.booleans(), st.integers(0, len(WHOLE)), st.binary(max_size=8), st.booleans())
def test_a_damaged_layer_is_refused_or_read_within_its_bounds(members_of, packed, at, junk, cut):
    data = gzip.compress(WHOLE, mtime=0) if packed else WHOLE
    at %= len(data)
    with contextlib.suppress(BadImageError):
        for member in members_of(data[:at] + junk + data[at + len(junk) :] * (not cut)):
            assert len(b"".join(member.node.pieces())) == member.node.size
