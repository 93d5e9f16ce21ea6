"""For e2b 2.31, which has other routes for some calls, and insists on the shape of a key."""

from pathlib import Path

import e2b
from e2b import Sandbox, Template, Volume

sbx = Sandbox.create(metadata={"a": "b"}, envs={"A": "b"})
assert sbx.commands.run("echo $A $USER").stdout == "b user\n"
sbx.files.write("in/a", "text")
assert [each.name for each in sbx.files.list("in")] == ["a"]
shell = sbx.pty.create(e2b.PtySize(rows=24, cols=80))
sbx.pty.send_stdin(shell.pid, b"exit\n")
assert shell.wait().exit_code == 0
sbx.set_timeout(100)
sbx.pause()
assert [each.state for each in Sandbox.list().next_items()] == ["paused"]
assert Sandbox.connect(sbx.sandbox_id).files.read("in/a") == "text"
saved = sbx.create_snapshot().snapshot_id
assert Sandbox.create(saved).files.exists("in/a") and Sandbox.delete_snapshot(saved)
assert isinstance(sbx.get_metrics(), list) and sbx.get_info().metadata == {"a": "b"}
assert sbx.kill() and not sbx.is_running()

volume = Volume.create("kept")
volume.write_file("/a", "text")
assert volume.read_file("/a") == "text" and Volume.destroy(volume.volume_id)

Path("a").write_text("text")
steps = Template(".").from_base_image().copy("a", "a")
Template.build(steps.set_start_cmd("python3 -m http.server", e2b.wait_for_port(8000)), "old")
assert Sandbox.create("old").commands.run("curl -s localhost:8000/a").stdout == "text"
