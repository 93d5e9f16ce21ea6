import pytest

from cloche.host.volumes import VolumeRecord, Volumes
from cloche.system.storage import dump_record


@pytest.mark.anyio
async def test_what_a_create_is_reading_outlasts_the_writers_next_hand_back(tmp_path):
    async def hand_back():
        (draft := tmp_path / "draft").mkdir()
        record = VolumeRecord(checksums={}, stored_bytes=0, updated=0)
        (draft / "volume.json").write_text(dump_record(record))
        volumes.publish("v", draft)
        await volumes.drop_the_old("v")

    (tmp_path / "volumes").mkdir()
    volumes = Volumes(tmp_path / "volumes", saves=None)
    await hand_back()
    async with volumes.content("v") as content:
        await hand_back()
        assert content.parent.exists()
    assert [*content.parents[1].iterdir()] == [volumes.latest("v")] != [content.parent]
