"""The audit log."""

import contextlib
import json
import sqlite3

import httpx
import pytest

from cloche import Audit, InvalidArgumentError, audit_chain

from ..support.teams import client


def test_it_has_who_did_what_from_where_with_what_result(company, tenant):
    box = (team := tenant()).create(name="box")
    box.run("echo private-words"), box.refresh(), box.network.allow("example.com")
    viewer = team.key("viewer", role="viewer")
    by_a_proxy = httpx.HTTPTransport(local_address="127.0.0.2")
    headers = {"Authorization": f"Bearer {viewer.secret}", "X-Forwarded-For": "6.6.6.6, 192.0.2.7"}
    with httpx.Client(base_url=team.url, transport=by_a_proxy, headers=headers) as http:
        refused = http.delete("/v1/sandboxes/box")
    team.http(viewer).get("/v1/sandboxes/%1b[2J", headers={"X-Forwarded-For": "6.6.6.6"})
    viewer.revoke()
    team.http(viewer).get("/v1/sandboxes")
    httpx.get(
        box.previews.link(80).base_url, headers={"Host": f"80-{box.id}.localhost"}, trust_env=False
    )
    company.kill_server()
    entries = Audit.list(team=team.name)[::-1]
    assert [
        (e.actor, e.address, e.operation, e.target, e.outcome, e.code) for e in entries[1:]
    ] == [
        ("admin", "127.0.0.1", "create_sandbox", box.id, "ok", None),
        ("admin", "127.0.0.1", "run_command", box.id, "ok", None),
        ("admin", "127.0.0.1", "change_rules", box.id, "ok", None),
        ("operator", "local", "create_key", viewer.id, "ok", None),
        ("viewer", "192.0.2.7", "delete_sandbox", "box", "refused", "forbidden"),
        ("viewer", "127.0.0.1", "get_sandbox", "\\x1b[2J", "failed", "sandbox_not_found"),
        ("operator", "local", "revoke_key", viewer.id, "ok", None),
        ("viewer", "127.0.0.1", "list_sandboxes", None, "refused", "unauthenticated"),
        ("admin", "127.0.0.1", "create_link", box.id, "ok", None),
        (None, "127.0.0.1", "visit_preview", box.id, "refused", entries[-1].code),
    ]
    assert (
        entries[5].request_id == refused.headers["x-request-id"]
        and "example.com" in entries[3].detail
    )
    assert "private-words" not in str(entries) and Audit.verify(team=team.name).entries == 11
    assert Audit.list(team=team.name, since=entries[2].time, until=entries[3].time) == [entries[2]]


def test_a_flood_of_strangers_is_counted_and_not_listed(private):
    with client(json.loads(private.cli("env", "--json").stdout)["CLOCHE_URL"], "wrong") as http:
        assert {http.get("/v1/keys").status_code for _ in range(200)} == {401}
    private.cli("server", "stop")
    entries = Audit.list(server=True, limit=1000)
    left_out = sum(int(each.detail) for each in entries if each.operation == "refusals_left_out")
    assert (
        left_out > 100 and left_out + sum(each.code == "unauthenticated" for each in entries) == 200
    )


def rewritten(store, team):
    """As one would who can write to the store, and knows how the hashes are made."""
    store.row_factory, previous = sqlite3.Row, audit_chain.BEGINNING
    for row in store.execute(
        "SELECT * FROM audit WHERE team_id = ? ORDER BY id", [team]
    ).fetchall():
        entry = dict(row) | {"actor": "another", "previous": previous}
        values = [entry["previous"], previous := audit_chain.hash_of(entry), team, row["id"]]
        store.execute(
            "UPDATE audit SET actor='another', previous=?, hash=? WHERE team_id=? AND id=?",
            values,
        )
    store.execute(
        "UPDATE marks SET value = json_set(value, '$.last[1]', ?) WHERE name = ?",
        [previous, f"audit.{team}"],
    )


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (
            "UPDATE audit SET actor = 'another' WHERE team_id = ? AND id = 2",
            "entry 2 has been changed",
        ),
        ("DELETE FROM audit WHERE team_id = ? AND id = 2", "entry 2 is missing"),
        ("DELETE FROM audit WHERE team_id = ? AND id = 1", "entry 1 is missing"),
        ("DELETE FROM audit WHERE team_id = ? AND id = 3", "should end with entry 3"),
        (rewritten, "ends was changed"),
    ],
)
@pytest.mark.sqlite_only
def test_a_changed_store_is_found_out_and_stays_so(company, tenant, change, problem):
    (team := tenant()).key(), team.key()
    assert Audit.verify(team=team.name).ok
    with contextlib.closing(sqlite3.connect(company.home.database)) as store, store:
        change(store, team.team.id) if callable(change) else store.execute(change, [team.team.id])
    assert problem in Audit.verify(team=team.name).problem
    team.key()
    assert not Audit.verify(team=team.name).ok


def test_an_export_is_verified_with_no_server(company, tenant, tmp_path):
    (team := tenant()).key(), team.key()
    head, file = Audit.verify(team=team.name).head, tmp_path / "audit.jsonl"
    company.cli("audit", "export", str(file), "--team", team.name)
    lines = file.read_text().splitlines()
    file.write_text("\r\n\r\n".join(lines), encoding="utf-16")
    away = {"CLOCHE_URL": "http://127.0.0.1:1"}
    assert head in company.cli("audit", "verify", str(file), "--expect", head, env=away).stdout
    file.write_text("\n".join(lines[:2]))
    assert "expected" in company.cli("audit", "verify", str(file), "--expect", head, code=1).stderr
    file.write_text("\n".join(lines).replace("operator", "another"))
    assert Audit.verify(file).problem == "entry 1 has been changed"
    Audit.export(sheet := tmp_path / "audit.CSV", team=team.name)
    assert sheet.read_text().startswith("team_id,id,time,")
    with pytest.raises(InvalidArgumentError, match="in JSON"):
        Audit.verify(sheet)


def test_old_entries_go_and_the_rest_still_verify(tenant):
    (team := tenant()).key()
    assert len(Audit.list(team=team.name)) == 2
    team.team.update(retention={"audit_days": 1e-9})
    assert [(each.id, each.operation) for each in Audit.list(team=team.name)] == [
        (3, "audit_pruned")
    ]
    assert (Audit.verify(team=team.name).ok, Audit.verify(team=team.name).first) == (True, 3)


@pytest.mark.sqlite_only
def test_an_entry_that_is_made_to_look_old_is_not_pruned(company, tenant):
    (team := tenant()).key(), Audit.list(team=team.name)
    with contextlib.closing(sqlite3.connect(company.home.database)) as store, store:
        store.execute("UPDATE audit SET time = 0 WHERE team_id = ?", [team.team.id])
    team.team.update(limits={"running": 1})
    assert Audit.verify(team=team.name).problem == "entry 1 has been changed"


def test_a_key_that_revokes_itself_and_a_call_through_mcp_are_told_as_they_were(tenant):
    with (team := tenant()).http() as http:
        call = {"name": "read_file", "arguments": {"sandbox": "none", "path": "/"}}
        asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        http.post("/mcp", json=asked, headers={"Accept": "application/json, text/event-stream"})
        assert http.delete("/v1/keys/admin").status_code == 204
    told = [(each.operation, each.outcome, each.address) for each in Audit.list(team=team.name)]
    assert told[:2] == [("revoke_key", "ok", "127.0.0.1"), ("get_sandbox", "failed", "127.0.0.1")]
