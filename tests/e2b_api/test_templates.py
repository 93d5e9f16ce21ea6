import json
import subprocess

import e2b
import pytest
from e2b import Sandbox, Template
from hypothesis import given
from hypothesis import strategies as st

import cloche
from cloche.api.e2b.steps import Recipe, Step
from cloche.images.dockerfile.parser import Dockerfile
from cloche.images.dockerfile.scope import Scope

from ..images import making, tools
from ..images.registries import PASSWORD, USER, Registry
from ..support.waiting import eventually
from .conftest import point_at

TEXT = st.text(st.sampled_from("ab $\"'`\\(){}<#é-;"), min_size=1, max_size=12)


@given(TEXT.filter(str.strip))
def test_a_path_reaches_the_builder_as_it_was_given(path):
    (recipe := Recipe("user")).take(1, Step(type="WORKDIR", args=[f"/{path}x"]), "id")
    recipe.take(2, Step(type="COPY", args=["a", path], files_hash="h"), "id")
    dockerfile = Dockerfile.parse("\n".join(line for _, line in recipe.lines("default")))
    workdir, copy = dockerfile.stages[-1].steps
    scope = Scope.before_stages(dockerfile, {})
    assert (scope.expand(workdir.text), scope.words_of(copy)) == (f"/{path}x", ["a", path])


@given(TEXT.filter(lambda text: "$a" not in text and "$b" not in text and "${" not in text))
def test_a_variables_value_runs_nothing(value):
    (recipe := Recipe("user")).take(1, Step(type="ENV", args=["A", value, "B", "$A${A}"]), "id")
    script = recipe.exports + 'printf %s "$B"'
    assert subprocess.check_output(["bash", "-c", script], text=True) == value * 2


@pytest.mark.slow
@pytest.mark.always
def test_a_template_has_its_files_users_and_running_server(door, tmp_path):
    (tmp_path / "site/deep").mkdir(parents=True)
    (tmp_path / "site/deep/a $b.txt").write_text("text")
    (tmp_path / "site/link").symlink_to("deep")
    steps = Template(tmp_path).from_base_image().copy("site/*", "site", mode=0o750)
    steps.set_envs({"SECRET": "hush"}).run_cmd("id -un > who; echo built").set_user("maker")
    steps.set_workdir("/srv/app").run_cmd("echo $SECRET > /made", user="root")
    serve = "python3 -m http.server -d /home/user 8000"
    final, logs = steps.set_user("user").set_start_cmd(serve, e2b.wait_for_port(8000)), []
    first = Template.build(final, "Web:v1", memory_mb=512, on_build_logs=logs.append)
    assert "built" in (said := [each.message for each in logs]) and "hush" not in str(said)
    sbx = Sandbox.create("web:v1")
    look = "pwd; echo $SECRET; cat /made; curl -s localhost:8000/who; cat ~/site/link/*"
    assert sbx.commands.run(look).stdout == "/srv/app\n\nhush\nuser\ntext"
    assert (sbx.get_info().memory_mb, sbx.commands.run("id -un", user="maker").stdout) == (
        512,
        "maker\n",
    )
    with pytest.raises(e2b.SandboxException, match="no build with the tag 'default'"):
        Sandbox.create("web")
    second = Template.build(final, "web", memory_mb=512, on_build_logs=logs.append)
    assert any(each.message.startswith("CACHED [3] RUN") for each in logs)
    tags = {each.tag: each.build_id for each in Template.get_tags("web")}
    assert tags == {"v1": first.build_id, "default": second.build_id}
    assert cloche.Template.get("web").version == 2
    assert Template.delete("web") and not Template.delete("web")
    assert sbx.commands.run("curl -s localhost:8000/who").stdout == "user\n"


@pytest.mark.slow
def test_a_failure_names_its_step_and_leaves_the_last_build(door):
    Template.build(Template().from_template("base"), "app")
    images = len(cloche.Image.list())
    for steps, words in (
        (Template().from_base_image().run_cmd("echo why; exit 3"), "^RUN echo why; exit 3: .*3"),
        (Template().from_base_image().set_start_cmd("exit 4", "false"), "code 4"),
        (Template().from_aws_registry("a", "b", "c", "d"), "AWS"),
        (Template().from_template("mcp-gateway").add_mcp_server("a"), "not found"),
    ):
        with pytest.raises(e2b.BuildException, match=words):
            Template.build(steps, "app")
    assert len(cloche.Image.list()) == images
    with pytest.raises(e2b.BuildException, match="maxCpuCount"):
        Template.build(Template().from_base_image(), "app", cpu_count=1, max_cpu_count=2)
    sbx = Sandbox.create("app", volume_mounts={"/mnt": e2b.Volume.create("kept")})
    assert sbx.get_info().memory_mb == 1024


@pytest.mark.slow
def test_a_restart_ends_a_build_and_keeps_the_templates(private, monkeypatch):
    point_at(private, monkeypatch)
    Template.build(Template().from_base_image(), "app")
    slow = Template.build_in_background(Template().from_base_image().run_cmd("sleep 1000"), "app")
    eventually(lambda: "sleep" in json.dumps(Template.get_build_status(slow).logs))
    private.cli("server", "stop")
    cloche.Sandbox.list()
    status = Template.get_build_status(slow)
    assert status.status == "error" and "stop" in status.reason.message
    assert Sandbox.create("app").is_running()


@pytest.mark.slow
@pytest.mark.whole_runs_only
@pytest.mark.timeout(900)
def test_packages_are_installed_even_over_debians_own(door):
    steps = Template().from_base_image().apt_install("jq").pip_install("pydantic").npm_install("ms")
    Template.build(steps, "packed")
    check = "jq -n 1; python3 -c 'import pydantic'; node -p 'require(\"ms\")(\"1s\")'"
    assert Sandbox.create("packed").commands.run(check).stdout == "1\n1000\n"


@pytest.mark.slow
@pytest.mark.whole_runs_only
def test_a_registrys_image_gains_the_user(install, monkeypatch, tmp_path):
    point_at(install('pool.size = 0\nnetwork.allow_private = "127.0.0.1"'), monkeypatch)
    tools.fetch()
    (tmp_path / "registry").mkdir()
    with Registry(tmp_path / "registry") as registry:
        image = registry.push(making.layout(tmp_path / "box", making.busybox()), "team/box:1")
        steps = Template().from_image(image, USER, PASSWORD).run_cmd("echo $HOME > home")
        Template.build(steps, "small")
    assert Sandbox.create("small").files.read("home") == "/home/user\n"
