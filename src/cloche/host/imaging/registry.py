"""One repository of a registry, by the OCI distribution specification and Docker's tokens."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import re
from collections.abc import AsyncIterator
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from cloche.errors import (
    BadImageError,
    ClocheError,
    DownloadError,
    ImageNotFoundError,
    LoginRefusedError,
)
from cloche.host.imaging.downloads import Answer, fetched
from cloche.host.replies import printable
from cloche.images import oci
from cloche.images.files.tree import Extent
from cloche.images.files.unpacking import Allowance
from cloche.images.oci import Descriptor
from cloche.images.references import Reference
from cloche.images.workshop import Report
from cloche.network.dialer import Dialer

_TRIES, _PAUSE, _MAX_ANSWER = 3, 2, 1 << 20


class Login(BaseModel, extra="forbid"):
    """A user's name and password, or else an identity token."""

    username: str = Field("", max_length=1024)
    password: str = Field("", max_length=1 << 16, repr=False)
    identity_token: str = Field("", max_length=1 << 16, repr=False)


class Repository:
    """`origins` are tried in turn: HTTPS, and then plain HTTP where that is allowed."""

    def __init__(
        self,
        dialer: Dialer,
        origins: list[str],
        reference: Reference,
        login: Login | None,
        allowance: Allowance,
        report: Report,
    ) -> None:
        self._dialer, self._origins, self._reference = dialer, origins, reference
        self._login, self._allowance, self._report = login, allowance, report
        self._host = origins[0].partition("://")[2]
        self._headers = {"Accept": ", ".join(oci.MANIFEST_TYPES)}
        self._received: dict[object, int] = {}
        self.total_bytes = 1

    async def top(self) -> bytes:
        """The manifest or index that the reference names."""
        reference, failures = self._reference, []
        while True:
            try:
                async with self._get(f"manifests/{reference.digest or reference.tag}") as answer:
                    raw = await answer.whole(oci.MAX_DOCUMENT)
                    claimed = answer.header("docker-content-digest")
                break
            except DownloadError as error:
                failures.append(error)
                if len(self._origins) == 1:
                    is_plain = len(failures) > 1 and "answered 400" not in error.message
                    raise error if is_plain else failures[0] from None
                del self._origins[0]
        oci.parsed(oci.Manifest, raw, "the manifest")
        if wanted := reference.digest or (claimed.startswith("sha256:") and claimed[:71]):
            oci.verify(oci.digest_in(raw), printable(wanted), "the manifest")
        return raw

    async def document(self, wanted: Descriptor, *, is_manifest: bool) -> bytes:
        kind = "manifests" if is_manifest else "blobs"
        async with self._get(f"{kind}/{wanted.digest}") as answer:
            raw = await answer.whole(oci.MAX_DOCUMENT)
        oci.verify(oci.digest_in(raw), wanted.digest, "a manifest" if is_manifest else "the config")
        return raw

    async def layer(self, wanted: Descriptor) -> Extent:
        path = self._allowance.new_path()

        def on_size(size: int) -> None:
            if size > wanted.size:
                raise BadImageError(f"the layer {wanted.digest} is larger than its manifest says")
            self._received[path] = size
            done = min(sum(self._received.values()) / self.total_bytes, 1)
            self._report(f"Downloading {self._reference}", done)

        for tries_left in reversed(range(_TRIES)):
            try:
                async with self._get(f"blobs/{wanted.digest}") as answer:
                    found = await answer.save(path, self._allowance, on_size)
                if (size := path.stat().st_size) == wanted.size:
                    break
                raise DownloadError(f"a layer was cut off after {size} of {wanted.size} bytes")
            except DownloadError:
                if not tries_left:
                    raise
                await asyncio.sleep(_PAUSE / tries_left**2)
        oci.verify(found, wanted.digest, "a layer")
        return Extent.whole(path)

    @contextlib.asynccontextmanager
    async def _get(self, part: str) -> AsyncIterator[Answer]:
        """A token can run out in the middle of a pull, so any request may have to log in."""
        url = f"{self._origins[0]}/v2/{self._reference.repository}/{part}"
        for is_first in (True, False):
            async with fetched(self._dialer, url, self._headers) as answer:
                if answer.status == 200:
                    yield answer
                    return
                # Only the registry may ask for the login, and not what it redirects to.
                if not is_first or answer.status != 401 or answer.is_from_elsewhere:
                    raise await self._failure(answer, part)
            self._headers["Authorization"] = await self._log_in(answer)

    async def _log_in(self, challenger: Answer) -> str:
        kind, _, rest = challenger.header("www-authenticate").partition(" ")
        asked = {k.lower(): v for k, v in re.findall(r'(\w+)="([^"]*)"', rest)}
        login, headers, form = self._login or Login(), {}, None
        if login.username or login.password:
            pair = f"{login.username}:{login.password}".encode(errors="replace")
            headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        if kind.lower() != "bearer":
            if not headers:
                raise self._refused()
            return headers["Authorization"]
        realm, scope = asked.get("realm", ""), f"repository:{self._reference.repository}:pull"
        if challenger.url.scheme == "https" and not realm.startswith("https://"):
            raise DownloadError(f"{self._host} wants the login over plain HTTP")
        fields = {"service": asked.get("service", ""), "scope": scope}
        if token := login.identity_token:
            grant = {"grant_type": "refresh_token", "refresh_token": token, "client_id": "cloche"}
            headers, form = {}, urlencode(fields | grant, errors="replace")
        else:
            realm += "?&"["?" in realm] + urlencode(fields)
        async with fetched(self._dialer, realm, headers, form) as answer:
            if answer.status != 200:
                raise await self._failure(answer, "token")
            with contextlib.suppress(ValueError, AttributeError, TypeError, RecursionError):
                given = json.loads(await answer.whole(_MAX_ANSWER))
                if re.fullmatch("[!-~]+", token := given.get("token") or given.get("access_token")):
                    return f"Bearer {token}"
        raise DownloadError(f"{self._host} gave no token that can be used")

    def _refused(self) -> LoginRefusedError:
        why = "refused the login" if self._login else "wants a login"
        hint = f"If the name is right, run `docker login {self._host}`, or see docs/images.md."
        return LoginRefusedError(f"{self._host} {why} for {self._reference}", hint)

    async def _failure(self, answer: Answer, part: str) -> ClocheError:
        if answer.status in (401, 403):
            return self._refused()
        if answer.status == 404 and part.startswith("manifests/"):
            wanted = part.removeprefix("manifests/")
            kind = "manifest" if ":" in wanted else "tag"
            repository = self._reference.repository
            return ImageNotFoundError(f"{self._host} has no {kind} {wanted!r} of {repository}")
        said = ""
        with contextlib.suppress(ClocheError, ValueError, LookupError, TypeError, RecursionError):
            said = f": {json.loads(await answer.whole(_MAX_ANSWER))['errors'][0]['message']}"
        what = f"{self._reference.repository}'s {part}"
        return DownloadError(
            f"{answer.url.authority} answered {answer.status} for {what}{printable(said[:300])}"
        )
