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
    code, status = "invalid_argument", 422
    default_hint = "Correct the value and try again."


class UnsupportedError(InvalidArgumentError):
    code = "unsupported"
    default_hint = "Leave the option out."


class AuthenticationError(ClocheError):
    code, status = "unauthenticated", 401
    default_hint = "Set CLOCHE_API_KEY. On the server, `cloche env native` prints a key."


class ForbiddenError(ClocheError):
    code, status = "forbidden", 403
    default_hint = "`cloche whoami` lists what you may do. A team's admin can make other keys."


class RateLimitError(ClocheError):
    """The SDK raises it only where it can't wait and try again."""

    code, status = "rate_limited", 429
    default_hint = "Wait for as many seconds as Retry-After says."
    retry_after: float = 1


class NotFoundError(ClocheError):
    code, status = "not_found", 404
    default_hint = "The routes are listed at /openapi.json."


class SandboxNotFoundError(NotFoundError):
    code = "sandbox_not_found"
    default_hint = "`cloche ls` lists the sandboxes."


class SnapshotNotFoundError(NotFoundError):
    code = "snapshot_not_found"
    default_hint = "`cloche snapshot ls` lists the snapshots."


class ImageNotFoundError(NotFoundError):
    code = "image_not_found"
    default_hint = "Check the name and the tag. `cloche image ls` lists the images that are here."


class TemplateNotFoundError(NotFoundError):
    code = "template_not_found"
    default_hint = "`cloche template ls` lists the templates."


class SecretNotFoundError(NotFoundError):
    code = "secret_not_found"
    default_hint = "`cloche secret ls` lists the secrets, and `cloche secret set` makes one."


class VolumeNotFoundError(NotFoundError):
    code = "volume_not_found"
    default_hint = "`cloche volume ls` lists the volumes, and `cloche volume create` makes one."


class WebhookNotFoundError(NotFoundError):
    code = "webhook_not_found"
    default_hint = "`cloche webhook ls` lists the webhooks."


class SshKeyNotFoundError(NotFoundError):
    code = "ssh_key_not_found"
    default_hint = "`cloche ssh-key ls` lists the keys."


class TeamNotFoundError(NotFoundError):
    code = "team_not_found"
    default_hint = "Check CLOCHE_TEAM or --team. `cloche whoami` names your team."


class HostNotFoundError(NotFoundError):
    code = "host_not_found"
    default_hint = "`cloche fleet status` lists a fleet's hosts."


class KeyNotFoundError(NotFoundError):
    code = "key_not_found"
    default_hint = "`cloche key ls` lists the keys, and `cloche token ls BOX` the tokens."


class ProcessNotFoundError(NotFoundError):
    code = "process_not_found"
    default_hint = "`box.processes()` and `cloche show BOX` list the commands."


class ContextNotFoundError(NotFoundError):
    code = "context_not_found"
    default_hint = "`box.contexts.list()` and `cloche context ls BOX` list the contexts."


class AgentNotFoundError(NotFoundError):
    code = "agent_not_found"
    default_hint = "`box.agents()` and `cloche agent ls BOX` list those that have been started."


class PathNotFoundError(NotFoundError):
    code = "path_not_found"
    default_hint = "Check the path. In a sandbox, a relative one starts at the user's home."


class ProgramNotFoundError(NotFoundError):
    code = "program_not_found"
    default_hint = "Install it or give its full path. Shell syntax needs `sh -c`."


class ProgramNotRunnableError(ClocheError):
    code, status = "program_not_runnable", 409
    default_hint = "Check its mode (chmod +x) and its #! line."


class FileError(ClocheError):
    code, status = "file_error", 409
    default_hint = "Check what is at the path."


class NameTakenError(ClocheError):
    code, status = "name_taken", 409
    default_hint = "Choose another name, or delete what has this one."


class InUseError(ClocheError):
    code, status = "in_use", 409
    default_hint = "Delete what needs it first."


class BadImageError(ClocheError):
    code, status = "bad_image", 422
    default_hint = "Build or save the image again, or choose another."


class BadExportError(ClocheError):
    code, status = "bad_export", 422
    default_hint = "Export the snapshot again, and copy the file whole. Nothing was imported."


class BuildError(ClocheError):
    code, status = "build_failed", 422
    default_hint = "Correct the Dockerfile and build again. The steps before that line are cached."


class TemplateNotReadyError(ClocheError):
    code, status = "template_not_ready", 422
    default_hint = "Check the start command and the readiness check, or give a longer timeout."


class LoginRefusedError(ClocheError):
    code, status = "login_refused", 403
    default_hint = "Check the image's name, and log in to its registry as for Docker."


class DownloadError(ClocheError):
    code, status = "download_failed", 502
    default_hint = "Check the address and the server's network, then try again."


class WrongStateError(ClocheError):
    code, status = "wrong_state", 409
    default_hint = "`cloche show BOX` gives the state and its reason."


class SandboxEndedError(WrongStateError):
    code = "sandbox_ended"
    default_hint = "Resume or rewind it, if it has been saved, or create another. Output stays."


class SnapshotUnusableError(ClocheError):
    code, status = "snapshot_unusable", 409
    default_hint = "Create from its files alone: memory=False, or `--files-only`."


class CapacityError(ClocheError):
    code, status = "no_capacity", 409
    default_hint = "Ask for a smaller sandbox, or delete some."


class LimitError(ClocheError):
    code, status = "limit_reached", 409
    default_hint = "docs/limits.md lists the limits."


class QuotaError(LimitError):
    code = "quota_reached"
    default_hint = "Pause or delete something, or give a create a queue_timeout."


class SpendLimitError(LimitError):
    code, status = "spend_limit_reached", 402
    default_hint = "Nothing is lost. Have the limit raised, or wait for the next month."


class SpendWarning(UserWarning):
    """The team or the key has used most of its spend limit."""


class DiskFullError(ClocheError):
    code, status = "disk_full", 507
    default_hint = "Free space under CLOCHE_HOME: delete sandboxes or snapshots."


class GuestError(ClocheError):
    code, status = "guest_error", 502
    default_hint = "The sandbox is not behaving. If it stays so, delete it."


class NotListeningError(ClocheError):
    code, status = "not_listening", 502
    default_hint = "Start the server in the sandbox, on 127.0.0.1, ::1 or all addresses."


class EngineError(ClocheError):
    code = "engine_error"
    default_hint = "Run `cloche doctor` on the server."


class SetupError(ClocheError):
    code = "setup_failed"
    default_hint = "Run `cloche doctor`, then try again: set-up goes on from where it stopped."


class SetupPendingError(ClocheError):
    code, status = "setup_pending", 503
    default_hint = "Follow POST /v1/setup to its end, then repeat the request."


class PullPendingError(SetupPendingError):
    code = "pull_pending"
    default_hint = "Follow POST /v1/setup, with any `logins`, to its end. Then repeat the request."


class ConfigError(ClocheError):
    code = "bad_config"
    default_hint = "docs/configuration.md lists the settings."


class ServerUnavailableError(ClocheError):
    code, status = "server_unavailable", 503
    default_hint = "Check CLOCHE_URL, or unset it to use a server of your own."


class WaitTimeoutError(ClocheError):
    code = "wait_timeout"
    default_hint = "The command is still running: wait again, or kill it."


class ModelKeyError(ClocheError):
    """A coding agent has no key for its model, or no way to the model's host."""

    code, status = "model_key_missing", 409
    default_hint = "docs/agents.md names each agent's secrets."


class AgentFailedError(ClocheError):
    code, status = "agent_failed", 409
    default_hint = "Mend what its last output says. A prompt, or a restart, starts it again."


class NoDesktopError(UnsupportedError):
    code = "no_desktop"
    default_hint = (
        'Create the sandbox with template="desktop" or "browser", or build its image FROM desktop.'
    )


class DesktopFailedError(ClocheError):
    code, status = "desktop_failed", 502
    default_hint = "Try again. Check that the sandbox has free memory and disk."


class DesktopRestartedError(ClocheError):
    """The first call after a crash of the X server or of Chromium. The next one works."""

    code, status = "desktop_restarted", 409
    default_hint = "Look at the screen again, since windows and pages may have changed."


class PageError(ClocheError):
    code, status = "page_failed", 409
    default_hint = "Take a screenshot, and read the console."


class ElementNotFoundError(NotFoundError):
    code = "element_not_found"
    default_hint = "The accessibility tree shows what the page has."


class CommandFailedError(ClocheError):
    """From check=True. It has the `result` of run(), or the `execution` of run_code()."""

    code = "command_failed"
    default_hint = "The error's `result` holds the command's output."
    result: Result
    execution: Execution
