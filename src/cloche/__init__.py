"""Linux sandboxes for AI agents and untrusted code. What this module names is the public API."""

from cloche.client._async.files import AsyncFiles, AsyncWatch
from cloche.client._async.network import AsyncNetwork
from cloche.client._async.process import AsyncProcess
from cloche.client._async.sandbox import AsyncSandbox
from cloche.client._async.secret import AsyncSecret, AsyncSecrets
from cloche.client._async.snapshot import AsyncSnapshot
from cloche.client._sync.files import Files, Watch
from cloche.client._sync.network import Network
from cloche.client._sync.process import Process
from cloche.client._sync.sandbox import Sandbox
from cloche.client._sync.secret import Secret, Secrets
from cloche.client._sync.snapshot import Snapshot
from cloche.errors import (
    AuthenticationError,
    CapacityError,
    ClocheError,
    CommandFailedError,
    ConfigError,
    DiskFullError,
    EngineError,
    FileError,
    GuestError,
    ImageNotFoundError,
    InvalidArgumentError,
    LimitError,
    NameTakenError,
    NotFoundError,
    PathNotFoundError,
    ProcessNotFoundError,
    ProgramNotFoundError,
    ProgramNotRunnableError,
    SandboxEndedError,
    SandboxNotFoundError,
    SecretNotFoundError,
    ServerUnavailableError,
    SetupError,
    SetupPendingError,
    SnapshotNotFoundError,
    SnapshotUnusableError,
    UnsupportedError,
    WaitTimeoutError,
    WrongStateError,
)
from cloche.results import Chunk, Explanation, FileEntry, FileEvent, NetworkEntry, Result
from cloche.version import __version__

__all__ = [
    "AsyncFiles",
    "AsyncNetwork",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSecret",
    "AsyncSecrets",
    "AsyncSnapshot",
    "AsyncWatch",
    "AuthenticationError",
    "CapacityError",
    "Chunk",
    "ClocheError",
    "CommandFailedError",
    "ConfigError",
    "DiskFullError",
    "EngineError",
    "Explanation",
    "FileEntry",
    "FileError",
    "FileEvent",
    "Files",
    "GuestError",
    "ImageNotFoundError",
    "InvalidArgumentError",
    "LimitError",
    "NameTakenError",
    "Network",
    "NetworkEntry",
    "NotFoundError",
    "PathNotFoundError",
    "Process",
    "ProcessNotFoundError",
    "ProgramNotFoundError",
    "ProgramNotRunnableError",
    "Result",
    "Sandbox",
    "SandboxEndedError",
    "SandboxNotFoundError",
    "Secret",
    "SecretNotFoundError",
    "Secrets",
    "ServerUnavailableError",
    "SetupError",
    "SetupPendingError",
    "Snapshot",
    "SnapshotNotFoundError",
    "SnapshotUnusableError",
    "UnsupportedError",
    "WaitTimeoutError",
    "Watch",
    "WrongStateError",
    "__version__",
]
