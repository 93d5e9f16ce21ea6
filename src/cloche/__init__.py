"""Linux sandboxes for AI agents and untrusted code. What this module names is the public API."""

from cloche.client._async.events import AsyncEvents, AsyncWebhook
from cloche.client._async.files import AsyncFiles, AsyncWatch
from cloche.client._async.image import AsyncImage
from cloche.client._async.network import AsyncNetwork
from cloche.client._async.ports import AsyncForward, AsyncPorts
from cloche.client._async.previews import AsyncPreviews
from cloche.client._async.process import AsyncProcess
from cloche.client._async.sandbox import AsyncSandbox
from cloche.client._async.secret import AsyncSecret, AsyncSecrets
from cloche.client._async.snapshot import AsyncSnapshot
from cloche.client._async.ssh_key import AsyncSshKey
from cloche.client._async.template import AsyncTemplate
from cloche.client._async.terminal import AsyncTerminal
from cloche.client._async.tunnel import AsyncTunnel
from cloche.client._async.volume import AsyncVolume
from cloche.client._sync.events import Events, Webhook
from cloche.client._sync.files import Files, Watch
from cloche.client._sync.image import Image
from cloche.client._sync.network import Network
from cloche.client._sync.ports import Forward, Ports
from cloche.client._sync.previews import Previews
from cloche.client._sync.process import Process
from cloche.client._sync.sandbox import Sandbox
from cloche.client._sync.secret import Secret, Secrets
from cloche.client._sync.snapshot import Snapshot
from cloche.client._sync.ssh_key import SshKey
from cloche.client._sync.template import Template
from cloche.client._sync.terminal import Terminal
from cloche.client._sync.tunnel import Tunnel
from cloche.client._sync.volume import Volume
from cloche.errors import (
    AuthenticationError,
    BadExportError,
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
    NotListeningError,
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
    SshKeyNotFoundError,
    TemplateNotFoundError,
    TemplateNotReadyError,
    UnsupportedError,
    VolumeNotFoundError,
    WaitTimeoutError,
    WebhookNotFoundError,
    WrongStateError,
)
from cloche.results import (
    Change,
    Chunk,
    Event,
    Explanation,
    FileEntry,
    FileEvent,
    Link,
    NetworkEntry,
    Preview,
    Pruned,
    PublishedPort,
    Result,
    SshCertificate,
    SshServer,
)
from cloche.version import __version__

__all__ = [
    "AsyncEvents",
    "AsyncFiles",
    "AsyncForward",
    "AsyncImage",
    "AsyncNetwork",
    "AsyncPorts",
    "AsyncPreviews",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSecret",
    "AsyncSecrets",
    "AsyncSnapshot",
    "AsyncSshKey",
    "AsyncTemplate",
    "AsyncTerminal",
    "AsyncTunnel",
    "AsyncVolume",
    "AsyncWatch",
    "AsyncWebhook",
    "AuthenticationError",
    "BadExportError",
    "BadImageError",
    "BuildError",
    "CapacityError",
    "Change",
    "Chunk",
    "ClocheError",
    "CommandFailedError",
    "ConfigError",
    "DiskFullError",
    "DownloadError",
    "EngineError",
    "Event",
    "Events",
    "Explanation",
    "FileEntry",
    "FileError",
    "FileEvent",
    "Files",
    "Forward",
    "GuestError",
    "Image",
    "ImageNotFoundError",
    "InUseError",
    "InvalidArgumentError",
    "LimitError",
    "Link",
    "LoginRefusedError",
    "NameTakenError",
    "Network",
    "NetworkEntry",
    "NotFoundError",
    "NotListeningError",
    "PathNotFoundError",
    "Ports",
    "Preview",
    "Previews",
    "Process",
    "ProcessNotFoundError",
    "ProgramNotFoundError",
    "ProgramNotRunnableError",
    "Pruned",
    "PublishedPort",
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
    "SshCertificate",
    "SshKey",
    "SshKeyNotFoundError",
    "SshServer",
    "Template",
    "TemplateNotFoundError",
    "TemplateNotReadyError",
    "Terminal",
    "Tunnel",
    "UnsupportedError",
    "Volume",
    "VolumeNotFoundError",
    "WaitTimeoutError",
    "Watch",
    "Webhook",
    "WebhookNotFoundError",
    "WrongStateError",
    "__version__",
]
