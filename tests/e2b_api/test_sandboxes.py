import datetime
import time

import e2b
import httpx
import pytest
from e2b import Sandbox, SandboxQuery, SandboxState

import cloche

from ..support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.always]


def left(sbx):
    return sbx.get_info().end_at.timestamp() - time.time()


def everything(pages):
    found = []
    while pages.has_next:
        found += pages.next_items()
    return found


def test_a_sandbox_has_e2bs_defaults_and_is_one_of_cloches(door):
    metadata = {"user": "a b&c=%20é", "no tag!": "x"}
    with Sandbox.create(metadata=metadata) as sbx:
        info, own = sbx.get_info(), cloche.Sandbox.get(sbx.sandbox_id)
        assert (info.name, info.state, info.metadata) == ("base", SandboxState.RUNNING, metadata)
        assert info.lifecycle == {
            "on_timeout": "kill",
            "auto_resume": False,
            "paused_retention": None,
        }
        assert (sbx.is_running(), own.tags) == (True, {"user": "a b&c=%20é"})
        assert own.network.get()["allow"] == ["packages", "public"]
        assert 200 < left(sbx) <= 300
        sbx.set_timeout(100)
        Sandbox.connect(sbx.sandbox_id, timeout=10)
        assert 50 < left(sbx) <= 100
        sbx.connect(timeout=1000)
        assert left(sbx) > 900
        assert everything(Sandbox.list(SandboxQuery(metadata)))[0].sandbox_id == sbx.sandbox_id
    assert (sbx.is_running(), sbx.kill(), Sandbox.kill("never-was")) == (False, False, False)
    for call in (sbx.get_info, sbx.connect, sbx.pause, sbx.fork, sbx.get_metrics):
        with pytest.raises(e2b.SandboxNotFoundException):
            call()


def test_lists_filter_and_page(sbx):
    between = datetime.datetime.now()
    ids = [Sandbox.create(metadata={"n": str(n % 2)}).sandbox_id for n in range(2)]
    Sandbox.pause(ids[0])

    def found(order=None, **query):
        pages = Sandbox.list(SandboxQuery(**query), limit=1, order=order)
        return [each.sandbox_id for each in everything(pages)]

    assert found("asc") == found()[::-1] == [sbx.sandbox_id, *ids]
    assert found(state=[SandboxState.PAUSED]) == found(metadata={"n": "0"}) == ids[:1]
    assert found(started_after=between, state=[SandboxState.RUNNING]) == ids[1:]
    assert (len(found(template="base")), found(template="other")) == (3, [])


def test_a_paused_sandbox_has_no_time_out_and_waits_for_connect(door):
    sbx = Sandbox.create(timeout=100)
    sleep = sbx.commands.run("sleep 1000", background=True, timeout=0)
    assert (sbx.pause(), sbx.beta_pause(), sbx.is_running()) == (True, False, False)
    assert cloche.Sandbox.get(sbx.sandbox_id).expires_at is None
    with pytest.raises(e2b.TimeoutException, match="paused"):
        sbx.commands.run("true")
    assert sbx.get_info().state == SandboxState.PAUSED
    assert [each.pid for each in Sandbox.connect(sbx.sandbox_id).commands.list()] == [sleep.pid]
    assert 200 < left(sbx) <= 300
    sbx.files.write("kept", "1")
    sbx.pause()
    with pytest.raises(e2b.SandboxException, match="only a stopped one"):
        sbx.connect(on_resume={"memory_mb": 512})
    sbx.connect(on_resume={"action": "reboot", "memory_mb": 512})
    assert (sbx.commands.list(), sbx.files.read("kept"), sbx.get_info().memory_mb) == ([], "1", 512)
    sbx.pause(mode="filesystem")
    assert cloche.Sandbox.get(sbx.sandbox_id).state == "stopped"


def test_a_sandbox_of_another_doors_gains_no_time_out(door):
    (box := cloche.Sandbox.create()).pause()
    assert Sandbox.connect(box.id).is_running()
    assert cloche.Sandbox.get(box.id).expires_at is None


def test_the_time_out_kills_or_pauses(door):
    killed, paused = Sandbox.create(), Sandbox.create(lifecycle={"on_timeout": "pause"})
    woken = Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    for each in (killed, paused, woken):
        each.set_timeout(0)
    states = [SandboxState.PAUSED] * 2
    eventually(lambda: [each.state for each in everything(Sandbox.list())] == states)
    assert (killed.is_running(), paused.is_running()) == (False, False)
    assert woken.commands.run("echo up").stdout == "up\n"
    assert 200 < left(woken) <= 300


def test_forks_have_the_memory_and_their_own_time_out(door):
    parent = Sandbox.create(metadata={"a b": "c"}, timeout=1000)
    sleep = parent.commands.run("sleep 1000", background=True, timeout=0)
    for child in parent.fork(count=2, timeout=100):
        assert [each.pid for each in child.commands.list()] == [sleep.pid]
        assert (child.get_info().metadata, left(child) <= 100) == ({"a b": "c"}, True)
    assert (len(everything(Sandbox.list())), left(parent) > 900) == (3, True)


def test_snapshots_are_templates(sbx):
    sbx.files.write("n", "1")
    plain, first = sbx.create_snapshot(mode="filesystem"), sbx.create_snapshot("Work")
    sbx.files.write("n", "2")
    assert sbx.create_snapshot("work") == first
    assert first.names == [first.snapshot_id] == ["default/work:default"]
    made = [Sandbox.create(each) for each in (plain.snapshot_id, first.snapshot_id, "work")]
    assert [each.files.read("n") for each in made] == ["1", "2", "2"]
    assert everything(sbx.list_snapshots(limit=1)) == [plain, first]
    assert everything(Sandbox.list_snapshots(name="work")) == [first]
    assert everything(made[0].list_snapshots()) == []
    for each in (plain, first):
        assert [Sandbox.delete_snapshot(each.snapshot_id) for _ in range(2)] == [True, False]
    assert cloche.Snapshot.list() == []


def test_metrics_are_measured(sbx):
    sbx.commands.run("head -c 30M /dev/urandom > big; timeout 0.3 yes > /dev/null || true")
    last = (metrics := sbx.get_metrics())[-1]
    assert max(each.cpu_used_pct for each in metrics) > 0
    assert (last.cpu_count, 0 < last.mem_used < last.mem_total) == (2, True)
    assert 30 << 20 <= last.disk_used < last.disk_total
    assert sbx.get_metrics(end=datetime.datetime.now() - datetime.timedelta(hours=1)) == []


def test_a_retried_create_makes_one_sandbox(door):
    assert len({Sandbox.create(idempotency_key="once").sandbox_id for _ in range(2)}) == 1
    with pytest.raises(e2b.SandboxException, match="another request"):
        Sandbox.create(idempotency_key="once", timeout=5)
    assert len(cloche.Sandbox.list()) == 1


def test_a_create_whose_client_has_left_leaves_no_sandbox(door):
    def creates():
        return [each.id for each in cloche.Audit.list(operation="e2b_create_sandbox")]

    before, own = creates(), {"X-API-Key": door["E2B_API_KEY"]}
    body = {"templateID": "base", "memoryMB": 300}  # No pool has this size.
    with pytest.raises(httpx.ReadTimeout):
        url, brief = f"{door['E2B_API_URL']}/sandboxes", httpx.Timeout(10, read=0.03)
        httpx.post(url, json=body, headers=own, timeout=brief, trust_env=False)
    eventually(lambda: creates() != before, 120)
    assert cloche.Sandbox.list() == []


def test_what_cannot_be_honoured_is_refused_by_name(sbx):
    token = e2b.Secret.iam_token(audience="a", token_type="JWT-SVID")
    rule = {"transform": {"headers": {"A": e2b.Secret.fill("key")}}}
    for words, options in {
        "404: template 'nothing' not found": {"template": "nothing"},
        "mcp-gateway": {"mcp": {"exa": {}}},
        "iam": {"iam": {"tokens": {"a": token}}},
        "pausedRetentionSeconds": {"lifecycle": {"paused_retention": 3600}},
        "egressProxy": {"network": {"egress_proxy": {"address": "proxy.test:1080"}}},
        "dnsServers": {"network": {"dns_servers": []}},
        "exposeLocalhostPorts": {"network": {"expose_localhost_ports": False}},
        "placeholder": {"network": {"rules": {"api.test": [rule]}}},
        "denyOut": {"network": {"deny_out": ["api.test"]}},
        "timeout": {"timeout": -1},
        "cpus": {"cpu_count": 4096},
        "volume": {"volume_mounts": {"/mnt": "none"}},
    }.items():
        with pytest.raises(e2b.SandboxException, match=f"(?i){words}"):
            Sandbox.create(**options)
    with pytest.raises(e2b.SandboxException, match="pausedRetentionSeconds"):
        sbx.set_paused_retention(3600)
    with pytest.raises(e2b.SecretException, match="not supported"):
        e2b.Secret.exists("a")
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_0123")
    assert len(cloche.Sandbox.list()) == 1


def test_one_that_sleeps_at_its_time_out_counts_as_paused(door):
    sbx = Sandbox.create(lifecycle={"on_timeout": "pause"})
    (box := cloche.Sandbox.get(sbx.sandbox_id)).update(idle_timeout=0.5)
    eventually(lambda: cloche.Sandbox.get(box.id).state == "paused")
    sbx.set_timeout(1)
    eventually(lambda: sbx.get_info().state.value == "paused")


def test_a_pause_leaves_the_lifetime_that_another_door_set(door):
    box = cloche.Sandbox.create(lifetime=1000)
    Sandbox.pause(box.id)
    assert cloche.Sandbox.get(box.id).expires_at == box.expires_at


def test_a_snapshot_and_a_template_never_share_a_name(door, sbx):
    def ask_for_a_build(name):
        key = {"X-API-Key": door["E2B_API_KEY"]}
        return httpx.post(f"{door['E2B_API_URL']}/v3/templates", json={"name": name}, headers=key)

    sbx.create_snapshot(name="saved")
    assert ask_for_a_build("saved").status_code == 409
    assert ask_for_a_build("built").status_code == 202
    with pytest.raises(e2b.SandboxException, match="template named 'built'"):
        sbx.create_snapshot(name="built")


def test_holes_in_a_denied_range_have_a_limit(door):
    holes = [f"2001:db8:{number:x}00::1" for number in range(1, 256)]
    with pytest.raises(e2b.SandboxException, match="over 1000 ranges"):
        Sandbox.create(network={"allow_out": holes, "deny_out": ["2001:db8::/32"]})
