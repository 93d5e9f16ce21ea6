"""Makes, resumes and ends sessions."""

from __future__ import annotations

import uuid

from agents.sandbox import Manifest
from agents.sandbox.session import (
    BaseSandboxClient,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot

from cloche.integrations.openai_agents.session import ClocheSandboxSession
from cloche.integrations.openai_agents.state import (
    ClocheSandboxClientOptions,
    ClocheSandboxSessionState,
)


class ClocheSandboxClient(BaseSandboxClient[ClocheSandboxClientOptions | None]):
    backend_id = "cloche"
    supports_default_options = True

    def __init__(
        self,
        *,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
    ) -> None:
        self._instrumentation, self._dependencies = instrumentation, dependencies

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: ClocheSandboxClientOptions | None = None,
    ) -> SandboxSession:
        options, session_id = options or ClocheSandboxClientOptions(), uuid.uuid4()
        state = ClocheSandboxSessionState(
            session_id=session_id,
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            exposed_ports=options.exposed_ports,
            options=options,
        )
        return await self._open(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """In its sandbox if that is still there, and else in a new one, from its snapshot."""
        if not isinstance(state, ClocheSandboxSessionState):
            raise TypeError(f"Cloche can't resume a session of type {state.type!r}")
        state.assert_path_grants_rebound()
        return await self._open(state)

    async def _open(self, state: ClocheSandboxSessionState) -> SandboxSession:
        session = ClocheSandboxSession(state)
        await session._ensure_backend_started()
        return self._wrap_session(session, instrumentation=self._instrumentation)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """The runner calls this after every run, so `pause_on_exit` holds here too."""
        if not isinstance(session._inner, ClocheSandboxSession):
            raise TypeError(f"Cloche can't delete a session of type {session.state.type!r}")
        await session._inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, ClocheSandboxSessionState)
