"""Linux sandboxes for AI agents and untrusted code. What this module names is the public API."""

from cloche.client._async.files import AsyncFiles, AsyncWatch
from cloche.client._async.image import AsyncImage
from cloche.client._async.network import AsyncNetwork
from cloche.client._async.process import AsyncProcess
from cloche.client._async.sandbox import AsyncSandbox
from cloche.client._async.secret import AsyncSecret, AsyncSecrets
from cloche.client._async.snapshot import AsyncSnapshot
from cloche.client._async.template import AsyncTemplate
from cloche.client._sync.files import Files, Watch
from cloche.client._sync.image import Image
from cloche.client._sync.network import Network
from cloche.client._sync.process import Process
from cloche.client._sync.sandbox import Sandbox
from cloche.client._sync.secret import Secret, Secrets
from cloche.client._sync.snapshot import Snapshot
from cloche.client._sync.template import Template
from cloche.errors import (
    AuthenticationError,
    BadImageError,
    BuildError,
    CapacityError,
    ClocheError,
    CommandFailedError,
    ConfigError,
    DiskFullError,
    DownloadError,
    EngineError,
    FileError,
    GuestError,
    ImageNotFoundError,
    InUseError,
    InvalidArgumentError,
    LimitError,
    LoginRefusedError,
    NameTakenError,
    NotFoundError,
    PathNotFoundError,
    ProcessNotFoundError,
    ProgramNotFoundError,
    ProgramNotRunnableError,
    PullPendingError,
    SandboxEndedError,
    SandboxNotFoundError,
    SecretNotFoundError,
    ServerUnavailableError,
    SetupError,
    SetupPendingError,
    SnapshotNotFoundError,
    SnapshotUnusableError,
    TemplateNotFoundError,
    TemplateNotReadyError,
    UnsupportedError,
    WaitTimeoutError,
    WrongStateError,
)
from cloche.results import Chunk, Explanation, FileEntry, FileEvent, NetworkEntry, Pruned, Result
from cloche.version import __version__

__all__ = [
    "AsyncFiles",
    "AsyncImage",
    "AsyncNetwork",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSecret",
    "AsyncSecrets",
    "AsyncSnapshot",
    "AsyncTemplate",
    "AsyncWatch",
    "AuthenticationError",
    "BadImageError",
    "BuildError",
    "CapacityError",
    "Chunk",
    "ClocheError",
    "CommandFailedError",
    "ConfigError",
    "DiskFullError",
    "DownloadError",
    "EngineError",
    "Explanation",
    "FileEntry",
    "FileError",
    "FileEvent",
    "Files",
    "GuestError",
    "Image",
    "ImageNotFoundError",
    "InUseError",
    "InvalidArgumentError",
    "LimitError",
    "LoginRefusedError",
    "NameTakenError",
    "Network",
    "NetworkEntry",
    "NotFoundError",
    "PathNotFoundError",
    "Process",
    "ProcessNotFoundError",
    "ProgramNotFoundError",
    "ProgramNotRunnableError",
    "Pruned",
    "PullPendingError",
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
    "Template",
    "TemplateNotFoundError",
    "TemplateNotReadyError",
    "UnsupportedError",
    "WaitTimeoutError",
    "Watch",
    "WrongStateError",
    "__version__",
]
