"""Linux sandboxes for AI agents and untrusted code. What this module names is the public API."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cloche.accounts import Allowance, AuditEntry, Identity, Stats, UsageRow
    from cloche.agent_events import (
        AgentDefinition,
        AgentEvent,
        AgentPlan,
        AgentReady,
        AgentText,
        AgentUpdate,
        PermissionAnswer,
        PermissionRequest,
        ToolCall,
        TurnEnd,
        TurnResult,
    )
    from cloche.audit_chain import Verification
    from cloche.client._async.agent import AsyncAgent, AsyncTurn
    from cloche.client._async.books import AsyncAudit, AsyncUsage
    from cloche.client._async.browser import AsyncBrowser
    from cloche.client._async.contexts import AsyncContext, AsyncContexts
    from cloche.client._async.desktop import AsyncDesktop
    from cloche.client._async.events import AsyncEvents, AsyncWebhook
    from cloche.client._async.files import AsyncFiles, AsyncWatch
    from cloche.client._async.host import AsyncHost
    from cloche.client._async.image import AsyncImage
    from cloche.client._async.key import AsyncKey
    from cloche.client._async.network import AsyncNetwork
    from cloche.client._async.ports import AsyncForward, AsyncPorts
    from cloche.client._async.previews import AsyncPreviews
    from cloche.client._async.process import AsyncProcess
    from cloche.client._async.sandbox import AsyncSandbox
    from cloche.client._async.secret import AsyncSecret, AsyncSecrets
    from cloche.client._async.snapshot import AsyncSnapshot
    from cloche.client._async.ssh_key import AsyncSshKey
    from cloche.client._async.team import AsyncTeam
    from cloche.client._async.template import AsyncTemplate
    from cloche.client._async.terminal import AsyncTerminal
    from cloche.client._async.tunnel import AsyncTunnel
    from cloche.client._async.volume import AsyncVolume
    from cloche.client._sync.agent import Agent, Turn
    from cloche.client._sync.books import Audit, Usage
    from cloche.client._sync.browser import Browser
    from cloche.client._sync.contexts import Context, Contexts
    from cloche.client._sync.desktop import Desktop
    from cloche.client._sync.events import Events, Webhook
    from cloche.client._sync.files import Files, Watch
    from cloche.client._sync.host import Host
    from cloche.client._sync.image import Image
    from cloche.client._sync.key import Key
    from cloche.client._sync.network import Network
    from cloche.client._sync.ports import Forward, Ports
    from cloche.client._sync.previews import Previews
    from cloche.client._sync.process import Process
    from cloche.client._sync.sandbox import Sandbox
    from cloche.client._sync.secret import Secret, Secrets
    from cloche.client._sync.snapshot import Snapshot
    from cloche.client._sync.ssh_key import SshKey
    from cloche.client._sync.team import Team
    from cloche.client._sync.template import Template
    from cloche.client._sync.terminal import Terminal
    from cloche.client._sync.tunnel import Tunnel
    from cloche.client._sync.volume import Volume
    from cloche.errors import (
        AgentFailedError,
        AgentNotFoundError,
        AuthenticationError,
        BadExportError,
        BadImageError,
        BuildError,
        CapacityError,
        ClocheError,
        CommandFailedError,
        ConfigError,
        ContextNotFoundError,
        DesktopFailedError,
        DesktopRestartedError,
        DiskFullError,
        DownloadError,
        ElementNotFoundError,
        EngineError,
        FileError,
        ForbiddenError,
        GuestError,
        HostNotFoundError,
        ImageNotFoundError,
        InUseError,
        InvalidArgumentError,
        KeyNotFoundError,
        LimitError,
        LoginRefusedError,
        ModelKeyError,
        NameTakenError,
        NoDesktopError,
        NotFoundError,
        NotListeningError,
        PageError,
        PathNotFoundError,
        ProcessNotFoundError,
        ProgramNotFoundError,
        ProgramNotRunnableError,
        PullPendingError,
        QuotaError,
        RateLimitError,
        SandboxEndedError,
        SandboxNotFoundError,
        SecretNotFoundError,
        ServerUnavailableError,
        SetupError,
        SetupPendingError,
        SnapshotNotFoundError,
        SnapshotUnusableError,
        SpendLimitError,
        SpendWarning,
        SshKeyNotFoundError,
        TeamNotFoundError,
        TemplateNotFoundError,
        TemplateNotReadyError,
        UnsupportedError,
        VolumeNotFoundError,
        WaitTimeoutError,
        WebhookNotFoundError,
        WrongStateError,
    )
    from cloche.executions import CodeError, Display, Execution, Output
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
    from cloche.screens import (
        AccessibilityNode,
        AccessibilityTree,
        ConsoleEntry,
        Crash,
        DesktopInfo,
        Download,
        Launch,
        Observation,
        Recording,
        Tab,
        Window,
    )
    from cloche.version import __version__

__all__ = [
    "AccessibilityNode",
    "AccessibilityTree",
    "Agent",
    "AgentDefinition",
    "AgentEvent",
    "AgentFailedError",
    "AgentNotFoundError",
    "AgentPlan",
    "AgentReady",
    "AgentText",
    "AgentUpdate",
    "Allowance",
    "AsyncAgent",
    "AsyncAudit",
    "AsyncBrowser",
    "AsyncContext",
    "AsyncContexts",
    "AsyncDesktop",
    "AsyncEvents",
    "AsyncFiles",
    "AsyncForward",
    "AsyncHost",
    "AsyncImage",
    "AsyncKey",
    "AsyncNetwork",
    "AsyncPorts",
    "AsyncPreviews",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSecret",
    "AsyncSecrets",
    "AsyncSnapshot",
    "AsyncSshKey",
    "AsyncTeam",
    "AsyncTemplate",
    "AsyncTerminal",
    "AsyncTunnel",
    "AsyncTurn",
    "AsyncUsage",
    "AsyncVolume",
    "AsyncWatch",
    "AsyncWebhook",
    "Audit",
    "AuditEntry",
    "AuthenticationError",
    "BadExportError",
    "BadImageError",
    "Browser",
    "BuildError",
    "CapacityError",
    "Change",
    "Chunk",
    "ClocheError",
    "CodeError",
    "CommandFailedError",
    "ConfigError",
    "ConsoleEntry",
    "Context",
    "ContextNotFoundError",
    "Contexts",
    "Crash",
    "Desktop",
    "DesktopFailedError",
    "DesktopInfo",
    "DesktopRestartedError",
    "DiskFullError",
    "Display",
    "Download",
    "DownloadError",
    "ElementNotFoundError",
    "EngineError",
    "Event",
    "Events",
    "Execution",
    "Explanation",
    "FileEntry",
    "FileError",
    "FileEvent",
    "Files",
    "ForbiddenError",
    "Forward",
    "GuestError",
    "Host",
    "HostNotFoundError",
    "Identity",
    "Image",
    "ImageNotFoundError",
    "InUseError",
    "InvalidArgumentError",
    "Key",
    "KeyNotFoundError",
    "Launch",
    "LimitError",
    "Link",
    "LoginRefusedError",
    "ModelKeyError",
    "NameTakenError",
    "Network",
    "NetworkEntry",
    "NoDesktopError",
    "NotFoundError",
    "NotListeningError",
    "Observation",
    "Output",
    "PageError",
    "PathNotFoundError",
    "PermissionAnswer",
    "PermissionRequest",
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
    "QuotaError",
    "RateLimitError",
    "Recording",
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
    "SpendLimitError",
    "SpendWarning",
    "SshCertificate",
    "SshKey",
    "SshKeyNotFoundError",
    "SshServer",
    "Stats",
    "Tab",
    "Team",
    "TeamNotFoundError",
    "Template",
    "TemplateNotFoundError",
    "TemplateNotReadyError",
    "Terminal",
    "ToolCall",
    "Tunnel",
    "Turn",
    "TurnEnd",
    "TurnResult",
    "UnsupportedError",
    "Usage",
    "UsageRow",
    "Verification",
    "Volume",
    "VolumeNotFoundError",
    "WaitTimeoutError",
    "Watch",
    "Webhook",
    "WebhookNotFoundError",
    "Window",
    "WrongStateError",
    "__version__",
]

# Where the names are looked for when they are first used, the most used first. A * is a form.
_MODULES = """errors version results *sandbox executions screens agent_events accounts audit_chain
    *agent *books *browser *contexts *desktop *events *files *host *image *key *network *ports
    *previews *process *secret *snapshot *ssh_key *team *template *terminal *tunnel *volume"""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """So that a short program pays only for what it uses."""
        form = "client._async." if name.startswith("Async") else "client._sync."
        for module in _MODULES.replace("*", form).split() if name in __all__ else ():
            if name in (names := vars(importlib.import_module(f"cloche.{module}"))):
                return globals().setdefault(name, names[name])
        if name.isidentifier() and importlib.util.find_spec(f"cloche.{name}"):
            return importlib.import_module(f"cloche.{name}")
        raise AttributeError(f"module 'cloche' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*{*globals(), *__all__}]
