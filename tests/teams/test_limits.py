"""Quotas, the queue, request rates and spend."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import cloche
from cloche import Audit, Key, QuotaError, Sandbox, Team, Usage, Volume
from cloche.system.processes_unsafe import kib_fields

from ..support.waiting import eventually


def waiting(installation):
    with installation.http() as http:
        lines = http.get("/metrics").text.splitlines()
    return sum(
        float(each.split()[-1]) for each in lines if each.startswith("cloche_creates_waiting")
    )


def test_a_team_is_held_to_what_may_run_in_every_way_of_starting(tenant):
    team = tenant(limits={"running": 2})
    with team.using(), ThreadPoolExecutor() as threads:
        tries = [threads.submit(Sandbox.create) for _ in range(4)]
        one, other = [
            each.result() for each in tries if not isinstance(each.exception(), QuotaError)
        ]
    with pytest.raises(QuotaError, match=f"team '{team.name}' may have 2 running sandboxes.* 3"):
        one.fork()
    other.pause()
    (child,) = one.fork()
    with pytest.raises(QuotaError):
        other.run("true")
    child.delete()
    assert other.run("echo woken").stdout == "woken\n"
    assert Usage.allowance(team=team.name).team["used"]["running"] == 2


def test_a_key_has_limits_of_its_own_that_its_tokens_share(tenant):
    key = (team := tenant()).key("small", limits={"cpus": 2, "memory_mib": 2500})
    box = team.create(key, cpus=1)
    team.create()
    with pytest.raises(QuotaError, match="key 'small' may have 2 CPUs"):
        team.create(key, cpus=2, memory_mib=256)
    with pytest.raises(QuotaError, match="2500 MiB of memory"):
        team.create(key, cpus=1)
    key.update(limits={"requests_per_minute": 2})
    with team.http(box.token()) as http:
        assert [http.get("/v1/me").status_code for _ in range(2)] == [200, 429]


def test_storage_is_measured_and_a_delete_frees_it_at_once(tenant):
    box = (team := tenant()).create()
    box.run("head -c 60M /dev/urandom > big; sync", check=True)
    assert 60 <= Usage.allowance(team=team.name).team["used"]["storage_mib"] < 80
    team.team.update(limits={"storage_mib": 50})
    with team.using():
        for more in (box.snapshot, box.fork, Sandbox.create, lambda: Volume.create("v")):
            with pytest.raises(QuotaError, match="may store 50 MiB"):
                more()
        box.delete()
        Sandbox.create()


def test_too_many_requests_are_told_when_to_return_and_the_sdk_waits(tenant):
    box, process = (made := (team := tenant()).create()), made.start("cat", pty=True)
    team.team.update(limits={"requests_per_minute": 60})
    with team.http() as http:

        def drain():
            return next(it for _ in range(999) if (it := http.get("/v1/me")).status_code != 200)

        refusal = drain()
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
        assert refusal.json()["code"] == "rate_limited"
        assert box.run("echo waited").stdout == "waited\n"
        assert drain() and box.files.write("f", iter([b"a", b"b"])).size == 2
        assert drain() and process.attach().close() is None
    assert Audit.list(team=team.name, outcome="refused")[0].code == "rate_limited"


def test_a_create_waits_for_quota_and_gives_up_its_place_when_its_client_leaves(company, tenant):
    first = (team := tenant(limits={"running": 1, "cpus": 2})).create()
    with pytest.raises(QuotaError, match=r"no room in 0\.2 s.*1 running"):
        team.create(queue_timeout=0.2)
    with team.http() as http, pytest.raises(httpx.ReadTimeout):
        http.post("/v1/sandboxes", json={"queue_timeout": 60, "name": "left"}, timeout=0.5)
    eventually(lambda: not waiting(company))
    with team.using(), ThreadPoolExecutor() as threads:
        second = threads.submit(Sandbox.create, name="second", queue_timeout=60)
        eventually(lambda: waiting(company))
        first.delete()
        assert [second.result().name] == [box.name for box in Sandbox.list()]
    team.team.update(limits={"cpus": 1})
    with pytest.raises(QuotaError, match=r"^the team .* 1 CPUs"):
        team.create(queue_timeout=3600)


def test_teams_take_turns_at_a_full_host(install):
    share = 3000 / (kib_fields("/proc/meminfo")["MemTotal"] >> 20)
    installation = install(f"pool.size = 0\nlimits.memory_overcommit = {share}")
    holder, served = Sandbox.create(), []

    def create(team):
        with installation.http() as http:
            http.headers["Cloche-Team"] = team
            made = http.post("/v1/sandboxes", json={"queue_timeout": 120}).raise_for_status()
            served.append(team)
            http.delete(f"/v1/sandboxes/{made.json()['id']}")

    Team.create("many"), Team.create("few")
    with pytest.raises(cloche.CapacityError):
        Sandbox.create()
    with ThreadPoolExecutor(8) as threads:
        for count, team in enumerate(["many"] * 3 + ["few"] * 2, 1):
            threads.submit(create, team)
            eventually(lambda count=count: waiting(installation) == count)
        holder.delete()
    assert served == ["many", "few", "many", "few", "many"]


def test_a_spend_limit_warns_then_pauses_and_deletes_nothing(company, tenant):
    team = tenant()
    key = team.key("capped", limits={"spend": 2.5, "spend_warning": 0.2})
    box, others = team.create(key), team.create()
    box.files.write("f", "kept")
    with pytest.warns(cloche.SpendWarning, match="key 'capped' has used over 20% .* 2.5 USD"):
        burner = box.start("while :; do :; done")
        while box.state == "running":
            time.sleep(0.1)
            box.refresh()
    assert (box.state, box.state_reason, others.run("true").exit_code) == (
        "paused",
        "spend_limit",
        0,
    )
    company.kill_server()
    assert 2.5 <= Usage.report("key", of=key.id, team=team.name)[0].cost < 5
    for more in (lambda: box.run("true"), lambda: team.create(key, queue_timeout=60)):
        with pytest.raises(cloche.SpendLimitError, match="all of its spend limit"):
            more()
    told = [each.operation for each in Audit.list(team=team.name, actor="server")]
    assert told == ["spend_limit_reached", "spend_warning"]
    Key.get("capped", team=team.name).update(limits={"spend": None})
    assert box.files.read("f") == b"kept"
    burner.kill()


def test_pools_and_uploads_are_held_to_the_limits_too(tenant):
    with tenant(limits={"running": 1}).using():
        first, second = (cloche.Template.create(name) for name in ("first", "second"))
    assert (first.pool_size, second.pool_size) == (1, 0)
    with pytest.raises(QuotaError):
        second.set_pool_size(1)
    with tenant(limits={"storage_mib": 1}).http() as http:
        sent = [http.post("/v1/uploads", content=b"x" * (2 << 20)).status_code for _ in range(2)]
    assert sent == [201, 409]
