// Made by scripts/make_typescript.py. Do not edit.

import { ClocheError } from "../error.js";
import type { Execution } from "../executions.js";
import type { Result } from "../results.js";

export class InvalidArgumentError extends ClocheError {
  static override code = "invalid_argument";
  static override status = 422;
  static override defaultHint = "Correct the value and try again.";
  override name = "InvalidArgumentError";
}

export class UnsupportedError extends InvalidArgumentError {
  static override code = "unsupported";
  static override defaultHint = "Leave the option out.";
  override name = "UnsupportedError";
}

export class AuthenticationError extends ClocheError {
  static override code = "unauthenticated";
  static override status = 401;
  static override defaultHint = "Set CLOCHE_API_KEY. On the server, `cloche env native` prints a key.";
  override name = "AuthenticationError";
}

export class ForbiddenError extends ClocheError {
  static override code = "forbidden";
  static override status = 403;
  static override defaultHint = "`cloche whoami` lists what you may do. A team's admin can make other keys.";
  override name = "ForbiddenError";
}

export class RateLimitError extends ClocheError {
  static override code = "rate_limited";
  static override status = 429;
  static override defaultHint = "Wait for as many seconds as Retry-After says.";
  override name = "RateLimitError";
  retryAfter = 1;
}

export class NotFoundError extends ClocheError {
  static override code = "not_found";
  static override status = 404;
  static override defaultHint = "The routes are listed at /openapi.json.";
  override name = "NotFoundError";
}

export class SandboxNotFoundError extends NotFoundError {
  static override code = "sandbox_not_found";
  static override defaultHint = "`cloche ls` lists the sandboxes.";
  override name = "SandboxNotFoundError";
}

export class SnapshotNotFoundError extends NotFoundError {
  static override code = "snapshot_not_found";
  static override defaultHint = "`cloche snapshot ls` lists the snapshots.";
  override name = "SnapshotNotFoundError";
}

export class ImageNotFoundError extends NotFoundError {
  static override code = "image_not_found";
  static override defaultHint = "Check the name and the tag. `cloche image ls` lists the images that are here.";
  override name = "ImageNotFoundError";
}

export class TemplateNotFoundError extends NotFoundError {
  static override code = "template_not_found";
  static override defaultHint = "`cloche template ls` lists the templates.";
  override name = "TemplateNotFoundError";
}

export class SecretNotFoundError extends NotFoundError {
  static override code = "secret_not_found";
  static override defaultHint = "`cloche secret ls` lists the secrets, and `cloche secret set` makes one.";
  override name = "SecretNotFoundError";
}

export class VolumeNotFoundError extends NotFoundError {
  static override code = "volume_not_found";
  static override defaultHint = "`cloche volume ls` lists the volumes, and `cloche volume create` makes one.";
  override name = "VolumeNotFoundError";
}

export class WebhookNotFoundError extends NotFoundError {
  static override code = "webhook_not_found";
  static override defaultHint = "`cloche webhook ls` lists the webhooks.";
  override name = "WebhookNotFoundError";
}

export class SshKeyNotFoundError extends NotFoundError {
  static override code = "ssh_key_not_found";
  static override defaultHint = "`cloche ssh-key ls` lists the keys.";
  override name = "SshKeyNotFoundError";
}

export class TeamNotFoundError extends NotFoundError {
  static override code = "team_not_found";
  static override defaultHint = "Check CLOCHE_TEAM or --team. `cloche whoami` names your team.";
  override name = "TeamNotFoundError";
}

export class HostNotFoundError extends NotFoundError {
  static override code = "host_not_found";
  static override defaultHint = "`cloche fleet status` lists a fleet's hosts.";
  override name = "HostNotFoundError";
}

export class KeyNotFoundError extends NotFoundError {
  static override code = "key_not_found";
  static override defaultHint = "`cloche key ls` lists the keys, and `cloche token ls BOX` the tokens.";
  override name = "KeyNotFoundError";
}

export class ProcessNotFoundError extends NotFoundError {
  static override code = "process_not_found";
  static override defaultHint = "`box.processes()` and `cloche show BOX` list the commands.";
  override name = "ProcessNotFoundError";
}

export class ContextNotFoundError extends NotFoundError {
  static override code = "context_not_found";
  static override defaultHint = "`box.contexts.list()` and `cloche context ls BOX` list the contexts.";
  override name = "ContextNotFoundError";
}

export class AgentNotFoundError extends NotFoundError {
  static override code = "agent_not_found";
  static override defaultHint = "`box.agents()` and `cloche agent ls BOX` list those that have been started.";
  override name = "AgentNotFoundError";
}

export class PathNotFoundError extends NotFoundError {
  static override code = "path_not_found";
  static override defaultHint = "Check the path. In a sandbox, a relative one starts at the user's home.";
  override name = "PathNotFoundError";
}

export class ProgramNotFoundError extends NotFoundError {
  static override code = "program_not_found";
  static override defaultHint = "Install it or give its full path. Shell syntax needs `sh -c`.";
  override name = "ProgramNotFoundError";
}

export class ProgramNotRunnableError extends ClocheError {
  static override code = "program_not_runnable";
  static override status = 409;
  static override defaultHint = "Check its mode (chmod +x) and its #! line.";
  override name = "ProgramNotRunnableError";
}

export class FileError extends ClocheError {
  static override code = "file_error";
  static override status = 409;
  static override defaultHint = "Check what is at the path.";
  override name = "FileError";
}

export class NameTakenError extends ClocheError {
  static override code = "name_taken";
  static override status = 409;
  static override defaultHint = "Choose another name, or delete what has this one.";
  override name = "NameTakenError";
}

export class InUseError extends ClocheError {
  static override code = "in_use";
  static override status = 409;
  static override defaultHint = "Delete what needs it first.";
  override name = "InUseError";
}

export class BadImageError extends ClocheError {
  static override code = "bad_image";
  static override status = 422;
  static override defaultHint = "Build or save the image again, or choose another.";
  override name = "BadImageError";
}

export class BadExportError extends ClocheError {
  static override code = "bad_export";
  static override status = 422;
  static override defaultHint = "Export the snapshot again, and copy the file whole. Nothing was imported.";
  override name = "BadExportError";
}

export class BuildError extends ClocheError {
  static override code = "build_failed";
  static override status = 422;
  static override defaultHint = "Correct the Dockerfile and build again. The steps before that line are cached.";
  override name = "BuildError";
}

export class TemplateNotReadyError extends ClocheError {
  static override code = "template_not_ready";
  static override status = 422;
  static override defaultHint = "Check the start command and the readiness check, or give a longer timeout.";
  override name = "TemplateNotReadyError";
}

export class LoginRefusedError extends ClocheError {
  static override code = "login_refused";
  static override status = 403;
  static override defaultHint = "Check the image's name, and log in to its registry as for Docker.";
  override name = "LoginRefusedError";
}

export class DownloadError extends ClocheError {
  static override code = "download_failed";
  static override status = 502;
  static override defaultHint = "Check the address and the server's network, then try again.";
  override name = "DownloadError";
}

export class WrongStateError extends ClocheError {
  static override code = "wrong_state";
  static override status = 409;
  static override defaultHint = "`cloche show BOX` gives the state and its reason.";
  override name = "WrongStateError";
}

export class SandboxEndedError extends WrongStateError {
  static override code = "sandbox_ended";
  static override defaultHint = "Resume or rewind it, if it has been saved, or create another. Output stays.";
  override name = "SandboxEndedError";
}

export class SnapshotUnusableError extends ClocheError {
  static override code = "snapshot_unusable";
  static override status = 409;
  static override defaultHint = "Create from its files alone: memory=False, or `--files-only`.";
  override name = "SnapshotUnusableError";
}

export class CapacityError extends ClocheError {
  static override code = "no_capacity";
  static override status = 409;
  static override defaultHint = "Ask for a smaller sandbox, or delete some.";
  override name = "CapacityError";
}

export class LimitError extends ClocheError {
  static override code = "limit_reached";
  static override status = 409;
  static override defaultHint = "docs/limits.md lists the limits.";
  override name = "LimitError";
}

export class QuotaError extends LimitError {
  static override code = "quota_reached";
  static override defaultHint = "Pause or delete something, or give a create a queue_timeout.";
  override name = "QuotaError";
}

export class SpendLimitError extends LimitError {
  static override code = "spend_limit_reached";
  static override status = 402;
  static override defaultHint = "Nothing is lost. Have the limit raised, or wait for the next month.";
  override name = "SpendLimitError";
}

export class DiskFullError extends ClocheError {
  static override code = "disk_full";
  static override status = 507;
  static override defaultHint = "Free space under CLOCHE_HOME: delete sandboxes or snapshots.";
  override name = "DiskFullError";
}

export class GuestError extends ClocheError {
  static override code = "guest_error";
  static override status = 502;
  static override defaultHint = "The sandbox is not behaving. If it stays so, delete it.";
  override name = "GuestError";
}

export class NotListeningError extends ClocheError {
  static override code = "not_listening";
  static override status = 502;
  static override defaultHint = "Start the server in the sandbox, on 127.0.0.1, ::1 or all addresses.";
  override name = "NotListeningError";
}

export class EngineError extends ClocheError {
  static override code = "engine_error";
  static override defaultHint = "Run `cloche doctor` on the server.";
  override name = "EngineError";
}

export class SetupError extends ClocheError {
  static override code = "setup_failed";
  static override defaultHint = "Run `cloche doctor`, then try again: set-up goes on from where it stopped.";
  override name = "SetupError";
}

export class SetupPendingError extends ClocheError {
  static override code = "setup_pending";
  static override status = 503;
  static override defaultHint = "Follow POST /v1/setup to its end, then repeat the request.";
  override name = "SetupPendingError";
}

export class PullPendingError extends SetupPendingError {
  static override code = "pull_pending";
  static override defaultHint = "Follow POST /v1/setup, with any `logins`, to its end. Then repeat the request.";
  override name = "PullPendingError";
}

export class ConfigError extends ClocheError {
  static override code = "bad_config";
  static override defaultHint = "docs/configuration.md lists the settings.";
  override name = "ConfigError";
}

export class ServerUnavailableError extends ClocheError {
  static override code = "server_unavailable";
  static override status = 503;
  static override defaultHint = "Check CLOCHE_URL, or unset it to use a server of your own.";
  override name = "ServerUnavailableError";
}

export class WaitTimeoutError extends ClocheError {
  static override code = "wait_timeout";
  static override defaultHint = "The command is still running: wait again, or kill it.";
  override name = "WaitTimeoutError";
}

export class ModelKeyError extends ClocheError {
  static override code = "model_key_missing";
  static override status = 409;
  static override defaultHint = "docs/agents.md names each agent's secrets.";
  override name = "ModelKeyError";
}

export class AgentFailedError extends ClocheError {
  static override code = "agent_failed";
  static override status = 409;
  static override defaultHint = "Mend what its last output says. A prompt, or a restart, starts it again.";
  override name = "AgentFailedError";
}

export class NoDesktopError extends UnsupportedError {
  static override code = "no_desktop";
  static override defaultHint = "Create the sandbox with template=\"desktop\" or \"browser\", or build its image FROM desktop.";
  override name = "NoDesktopError";
}

export class DesktopFailedError extends ClocheError {
  static override code = "desktop_failed";
  static override status = 502;
  static override defaultHint = "Try again. Check that the sandbox has free memory and disk.";
  override name = "DesktopFailedError";
}

export class DesktopRestartedError extends ClocheError {
  static override code = "desktop_restarted";
  static override status = 409;
  static override defaultHint = "Look at the screen again, since windows and pages may have changed.";
  override name = "DesktopRestartedError";
}

export class PageError extends ClocheError {
  static override code = "page_failed";
  static override status = 409;
  static override defaultHint = "Take a screenshot, and read the console.";
  override name = "PageError";
}

export class ElementNotFoundError extends NotFoundError {
  static override code = "element_not_found";
  static override defaultHint = "The accessibility tree shows what the page has.";
  override name = "ElementNotFoundError";
}

export class CommandFailedError extends ClocheError {
  static override code = "command_failed";
  static override defaultHint = "The error's `result` holds the command's output.";
  override name = "CommandFailedError";
  declare result?: Result;
  declare execution?: Execution;
}
