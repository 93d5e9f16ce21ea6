"""Reading tar headers that a stranger wrote."""

from __future__ import annotations

import tarfile

_MAX_EXTENDED_HEADER = 1 << 18


class BoundedInfo(tarfile.TarInfo):
    """tarfile reads extended headers and maps of holes into memory, whatever size they claim."""

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type == tarfile.GNUTYPE_SPARSE:
            self._proc_gnusparse_10()
        if self.size < 0 or (self.size > _MAX_EXTENDED_HEADER and not self.isreg()):
            raise tarfile.ReadError("an oversized header")
        return super()._proc_member(tar)  # type: ignore[misc,no-any-return]

    def _proc_gnusparse_10(self, *_: object) -> None:
        raise tarfile.ReadError("a file that is not stored whole, as by `tar --sparse`")
