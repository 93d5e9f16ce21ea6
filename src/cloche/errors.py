"""Every error that Cloche raises. Each class has one stable `code`, which REST reports too."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from cloche.executions import Execution
    from cloche.results import Result

_BY_CODE: dict[str, type[ClocheError]] = {}


class ClocheError(Exception):
    """The base of all errors. `message` says what went wrong and `hint` says what to do."""

    code: ClassVar[str] = "internal"
    status: ClassVar[int] = 500
    default_hint: ClassVar[str] = "See server.log under CLOCHE_HOME."

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint or self.default_hint

    def __init_subclass__(cls) -> None:
        _BY_CODE.setdefault(cls.code, cls)

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})"


def error_from_code(code: str, message: str, hint: str | None = None) -> ClocheError:
    """Rebuild an error that crossed a wire. A code from a newer release gives the base class."""
    return _BY_CODE.get(code, ClocheError)(message, hint)


class InvalidArgumentError(ClocheError):
    """A value, a body or a query is not valid. The message names which."""

    code, status = "invalid_argument", 422
    default_hint = "Correct the value and try again."


class UnsupportedError(InvalidArgumentError):
    """This engine, host or release can't honour an option. The message names it."""

    code = "unsupported"
    default_hint = "Leave the option out."


class AuthenticationError(ClocheError):
    """The key is missing, wrong, revoked or expired."""

    code, status = "unauthenticated", 401
    default_hint = "Set CLOCHE_API_KEY. On the server, `cloche env native` prints a key."


class ForbiddenError(ClocheError):
    """The key's role or scopes don't allow this."""

    code, status = "forbidden", 403
    default_hint = "`cloche whoami` lists what you may do. A team's admin can make other keys."


class RateLimitError(ClocheError):
    """There were too many requests. The SDKs raise it only where they can't wait and try again."""

    code, status = "rate_limited", 429
    default_hint = "Wait for as many seconds as Retry-After says."
    retry_after: float = 1


class NotFoundError(ClocheError):
    """There is no such route or thing. Another team's things don't exist."""

    code, status = "not_found", 404
    default_hint = "The routes are listed at /openapi.json."


class SandboxNotFoundError(NotFoundError):
    """The team has no such sandbox. If it had, the message says why it has gone."""

    code = "sandbox_not_found"
    default_hint = "`cloche ls` lists the sandboxes."


class SnapshotNotFoundError(NotFoundError):
    """The team has no such snapshot."""

    code = "snapshot_not_found"
    default_hint = "`cloche snapshot ls` lists the snapshots."


class ImageNotFoundError(NotFoundError):
    """Neither the team nor the registry has such an image."""

    code = "image_not_found"
    default_hint = "Check the name and the tag. `cloche image ls` lists the images that are here."


class TemplateNotFoundError(NotFoundError):
    """The team has no such template, or no such version of it."""

    code = "template_not_found"
    default_hint = "`cloche template ls` lists the templates."


class SecretNotFoundError(NotFoundError):
    """The team has no such secret."""

    code = "secret_not_found"
    default_hint = "`cloche secret ls` lists the secrets, and `cloche secret set` makes one."


class VolumeNotFoundError(NotFoundError):
    """The team has no such volume."""

    code = "volume_not_found"
    default_hint = "`cloche volume ls` lists the volumes, and `cloche volume create` makes one."


class WebhookNotFoundError(NotFoundError):
    """The team has no such webhook."""

    code = "webhook_not_found"
    default_hint = "`cloche webhook ls` lists the webhooks."


class SshKeyNotFoundError(NotFoundError):
    """The team has no such SSH key."""

    code = "ssh_key_not_found"
    default_hint = "`cloche ssh-key ls` lists the keys."


class TeamNotFoundError(NotFoundError):
    """There is no such team, or it is not the caller's."""

    code = "team_not_found"
    default_hint = "Check CLOCHE_TEAM or --team. `cloche whoami` names your team."


class HostNotFoundError(NotFoundError):
    """The fleet has no such host."""

    code = "host_not_found"
    default_hint = "`cloche fleet status` lists a fleet's hosts."


class KeyNotFoundError(NotFoundError):
    """There is no such API key or token."""

    code = "key_not_found"
    default_hint = "`cloche key ls` lists the keys, and `cloche token ls BOX` the tokens."


class ProcessNotFoundError(NotFoundError):
    """The sandbox has no such command, or no longer keeps its record."""

    code = "process_not_found"
    default_hint = "`box.processes()` and `cloche show BOX` list the commands."


class ContextNotFoundError(NotFoundError):
    """The sandbox has no such context for code."""

    code = "context_not_found"
    default_hint = "`box.contexts.list()` and `cloche context ls BOX` list the contexts."


class AgentNotFoundError(NotFoundError):
    """There is no such coding agent, or the sandbox has not started it."""

    code = "agent_not_found"
    default_hint = "`box.agents()` and `cloche agent ls BOX` list those that have been started."


class PathNotFoundError(NotFoundError):
    """A file or folder does not exist, in the sandbox or on the caller's machine."""

    code = "path_not_found"
    default_hint = "Check the path. In a sandbox, a relative one starts at the user's home."


class ProgramNotFoundError(NotFoundError):
    """The command's program is not in the sandbox."""

    code = "program_not_found"
    default_hint = "Install it or give its full path. Shell syntax needs `sh -c`."


class ProgramNotRunnableError(ClocheError):
    """The command's program is there, but can't be run."""

    code, status = "program_not_runnable", 409
    default_hint = "Check its mode (chmod +x) and its #! line."


class FileError(ClocheError):
    """The file system refused, as when a folder is where a file should be."""

    code, status = "file_error", 409
    default_hint = "Check what is at the path."


class NameTakenError(ClocheError):
    """The team already has one of this kind with this name."""

    code, status = "name_taken", 409
    default_hint = "Choose another name, or delete what has this one."


class InUseError(ClocheError):
    """Something else holds or needs it, as a writer does a volume."""

    code, status = "in_use", 409
    default_hint = "Delete what needs it first."


class BadImageError(ClocheError):
    """An image is damaged, hostile, too large or for another architecture."""

    code, status = "bad_image", 422
    default_hint = "Build or save the image again, or choose another."


class BadExportError(ClocheError):
    """The file is not a whole export of a snapshot."""

    code, status = "bad_export", 422
    default_hint = "Export the snapshot again, and copy the file whole. Nothing was imported."


class BuildError(ClocheError):
    """A Dockerfile has a mistake, or one of its steps failed."""

    code, status = "build_failed", 422
    default_hint = "Correct the Dockerfile and build again. The steps before that line are cached."


class TemplateNotReadyError(ClocheError):
    """A template's start command ended, or its check did not pass in time."""

    code, status = "template_not_ready", 422
    default_hint = "Check the start command and the readiness check, or give a longer timeout."


class LoginRefusedError(ClocheError):
    """A registry refused the login, or wants one."""

    code, status = "login_refused", 403
    default_hint = "Check the image's name, and log in to its registry as for Docker."


class DownloadError(ClocheError):
    """The server could not fetch from a registry or another address."""

    code, status = "download_failed", 502
    default_hint = "Check the address and the server's network, then try again."


class WrongStateError(ClocheError):
    """The sandbox or the command is not in a state that allows this."""

    code, status = "wrong_state", 409
    default_hint = "`cloche show BOX` gives the state and its reason."


class SandboxEndedError(WrongStateError):
    """The sandbox's machine has gone. The message says why."""

    code = "sandbox_ended"
    default_hint = "Resume or rewind it, if it has been saved, or create another. Output stays."


class SnapshotUnusableError(ClocheError):
    """A snapshot is damaged, or its memory can't be restored on this host."""

    code, status = "snapshot_unusable", 409
    default_hint = "Create from its files alone: memory=False, or `--files-only`."


class CapacityError(ClocheError):
    """No host has room for this. The message says what is lacking."""

    code, status = "no_capacity", 409
    default_hint = "Ask for a smaller sandbox, or delete some."


class LimitError(ClocheError):
    """A size or a count is over one of Cloche's own limits."""

    code, status = "limit_reached", 409
    default_hint = "docs/limits.md lists the limits."


class QuotaError(LimitError):
    """The team or the key has as much as its limits allow."""

    code = "quota_reached"
    default_hint = "Pause or delete something, or give a create a queue_timeout."


class SpendLimitError(LimitError):
    """The team or the key has spent its month's limit."""

    code, status = "spend_limit_reached", 402
    default_hint = "Nothing is lost. Have the limit raised, or wait for the next month."


class SpendWarning(UserWarning):
    """The team or the key has used most of its spend limit."""


class DiskFullError(ClocheError):
    """The host's disk or the sandbox's is full. The message says which."""

    code, status = "disk_full", 507
    default_hint = "Free space under CLOCHE_HOME: delete sandboxes or snapshots."


class GuestError(ClocheError):
    """The sandbox did not answer, or sent something that it may not."""

    code, status = "guest_error", 502
    default_hint = "The sandbox is not behaving. If it stays so, delete it."


class NotListeningError(ClocheError):
    """Nothing in the sandbox listens on the port."""

    code, status = "not_listening", 502
    default_hint = "Start the server in the sandbox, on 127.0.0.1, ::1 or all addresses."


class EngineError(ClocheError):
    """gVisor or QEMU failed. The message has its words."""

    code = "engine_error"
    default_hint = "Run `cloche doctor` on the server."


class SetupError(ClocheError):
    """Fetching an engine or building a built-in image failed."""

    code = "setup_failed"
    default_hint = "Run `cloche doctor`, then try again: set-up goes on from where it stopped."


class SetupPendingError(ClocheError):
    """Set-up is needed first, and the request asked not to wait. The SDKs follow it."""

    code, status = "setup_pending", 503
    default_hint = "Follow POST /v1/setup to its end, then repeat the request."


class PullPendingError(SetupPendingError):
    """An image must be pulled first. The SDKs follow that too."""

    code = "pull_pending"
    default_hint = "Follow POST /v1/setup, with any `logins`, to its end. Then repeat the request."


class ConfigError(ClocheError):
    """A setting, or a file of the installation's, is wrong."""

    code = "bad_config"
    default_hint = "docs/configuration.md lists the settings."


class ServerUnavailableError(ClocheError):
    """The server is out of reach or stopping, or its database or bucket is away."""

    code, status = "server_unavailable", 503
    default_hint = "Check CLOCHE_URL, or unset it to use a server of your own."


class WaitTimeoutError(ClocheError):
    """A wait reached its time-out. Only the SDKs raise it."""

    code = "wait_timeout"
    default_hint = "The command is still running: wait again, or kill it."


class ModelKeyError(ClocheError):
    """A coding agent has no key for its model, or no way to the model's host."""

    code, status = "model_key_missing", 409
    default_hint = "docs/agents.md names each agent's secrets."


class AgentFailedError(ClocheError):
    """A coding agent would not start, or has ended."""

    code, status = "agent_failed", 409
    default_hint = "Mend what its last output says. A prompt, or a restart, starts it again."


class NoDesktopError(UnsupportedError):
    """The sandbox's image has no desktop."""

    code = "no_desktop"
    default_hint = (
        'Create the sandbox with template="desktop" or "browser", or build its image FROM desktop.'
    )


class DesktopFailedError(ClocheError):
    """The screen or Chromium would not start, or does not answer."""

    code, status = "desktop_failed", 502
    default_hint = "Try again. Check that the sandbox has free memory and disk."


class DesktopRestartedError(ClocheError):
    """The first call after a crash of the X server or of Chromium. The next one works."""

    code, status = "desktop_restarted", 409
    default_hint = "Look at the screen again, since windows and pages may have changed."


class PageError(ClocheError):
    """A page did not load, or a script in it failed."""

    code, status = "page_failed", 409
    default_hint = "Take a screenshot, and read the console."


class ElementNotFoundError(NotFoundError):
    """The page has no such element."""

    code = "element_not_found"
    default_hint = "The accessibility tree shows what the page has."


class CommandFailedError(ClocheError):
    """From the SDKs' check=True. It has the `result` of run(), or run_code()'s `execution`."""

    code = "command_failed"
    default_hint = "The error's `result` holds the command's output."
    result: Result
    execution: Execution
