import contextlib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from inspect_ai.util import ComposeService

from cloche import InvalidArgumentError, UnsupportedError
from cloche.integrations.inspect_ai import ClocheConfig
from cloche.integrations.inspect_ai.compose import from_file, interpolate

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("task") / "compose.yaml"

    def load(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return from_file(path, {"a word": "given"})

    load.folder = path.parent
    return load


def test_a_service_becomes_a_configuration(load, monkeypatch):
    monkeypatch.setenv("PASSED", "on")
    text = """\ufeffversion: "3"
services:
  main:
    build: {context: app, dockerfile: Other}
    image: its-tag
    init: true
    x-local: true
    command: tail -f "a b"
    user: 1000
    working_dir: /app
    environment: {PORT: 80, PASSED: null, UNSET_HERE: null, WORD: $SAMPLE_METADATA_A_WORD}
    network_mode: none
    cpus: 1.0
    deploy: {resources: {limits: {memory: 0.5gb}}}
    x-cloche: {disk_mib: 100}
"""
    expected = ClocheConfig(
        context=f"{load.folder}/app",
        dockerfile=f"{load.folder}/app/Other",
        command=["tail", "-f", "a b"],
        user="1000",
        cwd="/app",
        env={"PORT": "80", "PASSED": "on", "WORD": "given"},
        cpus=1,
        memory_mib=512,
        disk_mib=100,
    )
    assert load(text) == load(text.replace("\n", "\r\n")) == ("main", expected)


@pytest.mark.parametrize(
    ("named", "services"),
    [
        ("'a', 'b'", "a: {image: x}, b: {image: x}"),
        ("volumes, privileged", "a: {image: x, privileged: true, volumes: ['/:/host']}"),
        ("network_mode", "a: {image: x, network_mode: host}"),
        ("networks", "a: {image: x, networks: [inside]}"),
        ("cpus: 0.5", "a: {image: x, cpus: 0.5}"),
        ("build.pull", "a: {build: {pull: true}}"),
        ("resources.reservations", "a: {deploy: {resources: {reservations: {cpus: 1}}}}"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(load, named, services):
    with pytest.raises(UnsupportedError, match=named):
        load(f"services: {{{services}}}")


def test_a_bad_file_is_named(load):
    doubling = "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    for text in ["", "[", b"\xff", "[" * 5000, "&a [*a]", "x-0: &a0 1\n" + doubling, " " * 2**21]:
        with pytest.raises(InvalidArgumentError, match=r"compose\.yaml"):
            load(text)


def test_variables_have_composes_defaults():
    text = "$A ${A} $$A ${E:-d} ${E-d} ${U-d} $U $ $1"
    assert interpolate(text, {"A": "a", "E": ""}) == "a a $A d  d  $ $1"
    for bad in ("${U?needed}", "${E:?needed}", "${A:+x}", "${U:-${A}}", "${"):
        with pytest.raises(ValueError):
            interpolate(bad, {"A": "a", "E": ""})


@seeded
@given(st.text("${}:-?aA_ "))
def test_a_value_or_an_escaped_text_is_never_read_as_variables(text):
    assert interpolate("${A}", {"A": text}) == interpolate(text.replace("$", "$$"), {}) == text


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("1gm'$ .=", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("a"), inner, max_size=2),
    max_leaves=3,
)


@seeded
@given(
    st.dictionaries(st.sampled_from([*ComposeService.model_fields, "x-cloche"]), VALUES, max_size=2)
)
def test_any_service_is_read_or_refused(load, service):
    with contextlib.suppress(InvalidArgumentError):
        assert load(yaml.safe_dump({"services": {"a": service}}))[0] == "a"


def test_yes_and_on_are_text(load):
    text = "services: {a: {image: default, restart: no, environment: {ON: yes, B: true}}}"
    assert load(text)[1].env == {"ON": "yes", "B": "true"}
