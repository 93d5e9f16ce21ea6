"""Records the screen to a video file, with FFmpeg."""

from __future__ import annotations

import asyncio
import os
import signal

from .answers import Fields, Refused, invalid
from .programs import Program

# Both can be played even if they were never finished.
_FORMATS = {
    ".mp4": "-c:v libx264 -preset ultrafast -tune zerolatency -crf 24 "
    "-movflags +frag_keyframe+empty_moov+default_base_moof",
    ".webm": "-c:v libvpx -deadline realtime -cpu-used 8 -crf 12 -b:v 4M",
}
# A pause of the sandbox takes a second of the video. The encoders need even sides.
_FILTERS = (
    "setpts='if(eq(N,0),0,PREV_OUTPTS+clip(PTS-PREV_INPTS,0,1/TB))',"
    "pad=ceil(iw/2)*2:ceil(ih/2)*2,format=yuv420p"
)


class Recorder:
    def __init__(self) -> None:
        self.path: str | None = None
        self._program: Program | None = None
        self._turn = asyncio.Lock()

    async def start(self, path: str, fps: int) -> Fields:
        """Returns when the first frame has been taken."""
        path = os.path.join(os.path.expanduser("~"), path.removeprefix("~/"))
        if not (encoder := _FORMATS.get(os.path.splitext(path)[1].lower())):
            raise invalid(f"{path!r} names no kind of video", "End the name with .mp4 or .webm.")
        async with self._turn:
            if self.path:
                message = f"the screen is being recorded already, to {self.path}"
                raise Refused("wrong_state", message, "Stop that recording first.")
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                open(path, "xb").close()
            except OSError as error:
                message = f"{path} can't be made: {error.strerror}"
                raise Refused("file_error", message, "Give a new file's name.") from None
            source = f"-v error -nostdin -y -probesize 32 -f x11grab -framerate {fps} -i :0"
            output = f"-vf {_FILTERS} -fps_mode vfr -g {2 * fps} -flush_packets 1 {encoder}"
            argv = ["ffmpeg", *source.split(), *output.split(), f"file:{path}"]
            self.path, self._program = path, (program := await Program.start(argv))
            while not (program.ended.done() or _size(path)):
                await asyncio.sleep(0.02)
        return await self.stop() if program.ended.done() else {"path": path, "size": _size(path)}

    def interrupt(self) -> None:
        if self._program:
            self._program.signal(signal.SIGINT)

    async def stop(self) -> Fields:
        async with self._turn:
            if not ((program := self._program) and (path := self.path)):
                raise Refused("wrong_state", "nothing is being recorded", "Start a recording.")
            had_ended = program.ended.done()
            self.interrupt()
            await program.wait()
            self.path = self._program = None
        if had_ended:
            why = program.last_words() or program.cause()
            hint = f"What was recorded until then is in {path}."
            raise Refused("file_error", f"the recording ended early: {why}", hint)
        return {"path": path, "size": _size(path)}


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
