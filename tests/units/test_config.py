import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cloche import ConfigError
from cloche.config import Config, load_config
from cloche.images.mirrors import debian_mirrors, without_credentials

CLEAN = '[pool]\nsize = 9\n[debian]\nmirror = "http://mirror.example/debian"\n'
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def load(folder, content):
    (folder / "config.toml").write_bytes(content)
    return load_config(folder / "config.toml")


@reusing_the_folder
@given(
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \t\n", " # note\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, newline, encoding, case):
    text = CLEAN.replace("pool", case("pool")).replace("size", case("size")).replace("\n", newline)
    assert load(tmp_path, text.encode(encoding)) == load(tmp_path, CLEAN.encode()) != Config()


@reusing_the_folder
@given(st.integers(0, len(CLEAN)), st.binary(max_size=4))
def test_any_damage_gives_settings_or_a_config_error(tmp_path, place, noise):
    with contextlib.suppress(ConfigError):
        damaged = CLEAN.encode()[:place] + noise + CLEAN.encode()[place + 1 :]
        assert isinstance(load(tmp_path, damaged), Config)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"[pool]\nsize = -1", "pool.size"),
        (b"[pol]", "pol is not a setting"),
        (b"pool.size = 1\nPOOL.size = 2", "twice"),
        (b'gvisor.runsc = "runsc"', "absolute"),
        (b"\n[pool", "not valid TOML"),
        pytest.param(b"#" * (2 << 20), "larger", id="large"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, named):
    with pytest.raises(ConfigError, match=named):
        load(tmp_path, content)


def test_only_debian_sources_count_as_the_hosts_mirror():
    listing = (
        "http://vendor.example/apt/ bookworm main\nhttp://u.example/ubuntu/ jammy main\n"
        "http://d.example/debian/ bookworm main\nhttp://d.example/s/ bookworm-security main\n"
    )
    assert debian_mirrors(listing) == ["http://d.example/debian/", "http://vendor.example/apt/"]
    assert without_credentials("https://me:p@ss@d.example:8/x") == "https://d.example:8/x"
