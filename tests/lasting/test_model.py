"""Random operations on real sandboxes, beside a model of what each should hold."""

import itertools
from dataclasses import dataclass, field, replace

import pytest

import cloche
from cloche import Sandbox, Snapshot

from ..support.counter import count, start_counter
from ..support.installation import delete_all
from ..support.waiting import eventually

MOST_BOXES, MOST_SNAPSHOTS, STEPS_IN_A_ROUND = 3, 3, 3
clock = itertools.count()


@dataclass(frozen=True)
class Content:
    """`count` is in a process's memory. None is for no such process."""

    files: tuple[str, ...] = ()
    count: int | None = None

    def only(self, memory):
        return self if memory else replace(self, count=None)


@dataclass
class Model:
    """`saves` has, by snapshot or for its own, the time and content that it could come back to."""

    real: Sandbox
    content: Content
    state: str = "running"
    saves: dict = field(default_factory=dict)

    def go_to(self, content, state):
        self.content, self.state, self.saves["own"] = content, state, (next(clock), content)


class World:
    def __init__(self, installation, seeded):
        self.installation, self.random = installation, seeded
        self.boxes, self.snapshots, self.machines = [], {}, set()

    def step(self):
        if not self.boxes:
            self.boxes.append(Model(Sandbox.create(memory_mib=256), Content()))
        moves = [self.write, self.read, self.pause, self.stop, self.snapshot] * 2
        moves += [self.delete, self.kill_server, self.reboot]
        moves += [self.rewind, self.rewind, self.diff, self.delete_snapshot] * bool(self.snapshots)
        if len(self.boxes) < MOST_BOXES:
            moves += [self.fork, *[self.create] * bool(self.snapshots)]
        move, box = self.random.choice(moves), self.random.choice(self.boxes)
        print(move.__name__, box.real.id, box.state)
        move(box)
        wanted = {each.real.id: each.state for each in self.boxes}
        eventually(lambda: {each.id: each.state for each in Sandbox.list()} == wanted, 120)
        assert {each.id for each in Snapshot.list()} == set(self.snapshots)
        self.machines |= (machines := self.installation.machines())
        assert len(machines) == list(wanted.values()).count("running")

    def any_snapshot(self):
        return self.random.choice(list(self.snapshots.items()))

    def write(self, box):
        box.real.files.write(f"/tmp/work/{(name := f'f{next(clock):06}')}", name)
        box.content, box.state = replace(box.content, files=(*box.content.files, name)), "running"

    def read(self, box):
        assert box.real.run("cat /tmp/work/*").stdout == "".join(box.content.files)
        if box.content.count is None:
            assert box.real.run("pgrep -x python3").exit_code == 1
            start_counter(box.real)
        counted = (box.content.count or 0) + 1
        assert count(box.real) == counted
        box.content, box.state = replace(box.content, count=counted), "running"

    def pause(self, box):
        if box.state == "stopped":
            with pytest.raises(cloche.WrongStateError):
                box.real.pause()
        else:
            box.real.pause()
            box.go_to(box.content, "paused")

    def stop(self, box):
        box.real.stop()
        box.go_to(box.content.only(False), "stopped")

    def snapshot(self, box):
        if len(self.snapshots) == MOST_SNAPSHOTS:
            self.delete_snapshot(box)
        made = box.real.snapshot(memory=(memory := self.random.random() < 0.7))
        self.snapshots[made.id] = content = box.content.only(memory)
        if box.state == "running":
            box.saves[made.id] = next(clock), content

    def delete_snapshot(self, _):
        Snapshot.get(key := self.any_snapshot()[0]).delete()
        del self.snapshots[key]
        for each in self.boxes:
            each.saves.pop(key, None)

    def rewind(self, box):
        (key, content), memory = self.any_snapshot(), self.random.choice([None, None, False])
        box.real.rewind(key, memory=memory)
        box.go_to(content.only(memory is None), "running")

    def diff(self, box):
        key, then = self.any_snapshot()
        found = {c.path[10:]: c.change for c in box.real.diff(key, "/tmp/work") if c.kind == "file"}
        names = set(then.files) ^ set(box.content.files)
        assert found == {name: "removed" if name in then.files else "added" for name in names}

    def create(self, _):
        key, content = self.any_snapshot()
        self.boxes.append(Model(Sandbox.create(snapshot=key), content))

    def fork(self, box):
        self.boxes.append(Model(box.real.fork()[0], box.content))
        box.state = "running"

    def delete(self, box):
        box.real.delete()
        self.boxes.remove(box)

    def kill_server(self, _):
        self.installation.kill_server()

    def reboot(self, _):
        self.installation.reboot()
        for box in [each for each in self.boxes if each.state == "running"]:
            if box.saves:
                box.go_to(max(box.saves.values())[1], "running")
            else:
                with pytest.raises(cloche.SandboxEndedError):
                    box.real.run("true")
                self.delete(box)


@pytest.mark.always
@pytest.mark.slow
@pytest.mark.unsampled
@pytest.mark.timeout(7200)
def test_random_operations_agree_with_a_model(engine, private, rounds, seeded):
    world = World(private, seeded)
    for _ in range(rounds * STEPS_IN_A_ROUND):
        world.step()
    for box in world.boxes:
        world.read(box)
    delete_all()
    assert private.leftovers(world.machines) == []
