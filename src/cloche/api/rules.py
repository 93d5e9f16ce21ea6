"""What each route asks of its caller. A route that is not here can't be served."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import Scope

ANYONE, ANY_CREDENTIAL, ANY_KEY = "anyone", "any credential", "any key"
"""The last leaves out a sandbox's token."""

# A route with * is in the audit log whenever it is called, though it only reads.
_ROUTES = {
    ANYONE: """openapi get_keys get_health get_readiness get_front_page get_console_file
        get_sso start_sso finish_sso* begin_session start_login collect_login""",
    ANY_CREDENTIAL: "get_caller sign_out",
    ANY_KEY: "get_server get_ssh_server create_ticket approve_login serve_mcp",
    "sandboxes:read": "list_sandboxes get_sandbox list_stats get_stats list_events follow_events",
    "sandboxes:create": "create_sandbox fork_sandbox set_up run_code_in_a_throwaway",
    "sandboxes:write": """update_sandbox pause_sandbox stop_sandbox resume_sandbox rewind_sandbox
        sync_volumes""",
    "sandboxes:delete": "delete_sandbox",
    "commands:read": """list_commands get_command read_output* attach_terminal* list_contexts
        get_context get_execution* list_agents get_agent read_agent_events* set_up_terminal""",
    "commands:write": """run_command start_command write_input signal_command kill_command
        resize_terminal run_code create_context interrupt_context restart_context delete_context
        start_agent prompt_agent steer_agent cancel_agent answer_agent restart_agent delete_agent
        ssh_tunnel* create_ssh_certificate""",
    "files:read": "read_file* read_folder* list_folder* stat_path watch_path* diff_sandbox*",
    "files:write": "write_file write_folder make_folder move_path remove_path",
    "desktop:read": """get_desktop get_screenshot* read_clipboard* list_windows create_view_link
        get_page_screenshot* get_page_text* get_accessibility_tree* get_console* list_downloads
        list_tabs""",
    "desktop:write": """set_resolution send_input act write_clipboard focus_window close_window
        launch start_recording stop_recording create_cdp_link go_to_page click_element fill_element
        evaluate_script answer_dialog focus_tab close_tab""",
    "ports:read": "get_port list_published list_previews get_preview_authority",
    "ports:connect": "tunnel* create_link",
    "ports:write": "publish_port unpublish_port revoke_links update_preview close_preview",
    "network:read": "get_policy explain_url read_log suggest_policy",
    "network:write": "set_policy change_rules",
    "secrets:read": "list_secrets get_secret list_given_secrets",
    "secrets:use": "give_secret take_secret_away",
    "secrets:write": "set_secret delete_secret",
    "snapshots:read": "list_snapshots get_snapshot",
    "snapshots:write": "create_snapshot import_snapshot delete_snapshot",
    "snapshots:export": "export_snapshot* share_template",
    "volumes:read": "list_volumes get_volume",
    "volumes:write": "create_volume resize_volume delete_volume",
    "images:read": """list_images get_image list_templates get_template list_agent_definitions
        get_agent_definition""",
    "images:write": """upload_archive pull_image import_image build_image prune_images delete_image
        create_template claim_template change_template delete_template unshare_template
        register_agent unregister_agent""",
    "tokens:write": "create_token list_tokens revoke_token",
    "usage:read": "get_usage get_allowance",
    "webhooks:read": "list_webhooks get_webhook",
    "webhooks:write": "create_webhook delete_webhook",
    "keys:read": "list_keys get_key list_ssh_keys get_ssh_key",
    "keys:write": "create_key update_key revoke_key add_ssh_key delete_ssh_key",
    "audit:read": "list_audit export_audit* verify_audit",
    "teams:read": "list_teams get_team",
    "teams:write": "create_team update_team delete_team stop_server back_up open_loopback",
    "hosts:read": "list_hosts get_host",
    "hosts:write": "drain_host undrain_host forget_host",
    "metrics:read": "get_metrics",
}
_OF_THE_SERVERS_USER = ("stop_server", "back_up", "open_loopback")


@dataclass(frozen=True)
class Rule:
    """`is_noted` is about a call that succeeds. One that fails is always in the audit log."""

    operation: str
    needs: str
    is_noted: bool = False
    is_upload: bool = False
    is_local: bool = False

    @property
    def action(self) -> str | None:
        return self.needs if ":" in self.needs else None


NO_ROUTE = Rule("unknown", ANY_CREDENTIAL)


@dataclass(frozen=True)
class Table:
    """One door's routes, by what they need. An upload's body has no limit of the gate's.

    `prefix` begins each route's name, and is left out here.
    """

    routes: Mapping[str, str]
    uploads: tuple[str, ...] = ()
    never_noted: tuple[str, ...] = ()
    prefix: str = ""


_NATIVE = Table(
    _ROUTES,
    ("write_file", "write_folder", "upload_archive"),
    ("start_login", "collect_login", "serve_mcp", "set_up_terminal"),
)


class Rules:
    def __init__(self, native: Iterable[BaseRoute]) -> None:
        self._by_method: dict[str, list[tuple[Route | WebSocketRoute, Rule]]] = defaultdict(list)
        self.by_name: dict[str, Rule] = {}
        self.add(native, _NATIVE)

    def add(self, routes: Iterable[BaseRoute], table: Table) -> None:
        listed = {
            word.rstrip("*"): (needs, "*" in word)
            for needs, words in table.routes.items()
            for word in words.split()
        }
        for route in routes:
            assert isinstance(route, Route | WebSocketRoute)
            needs, is_marked = listed[name := route.name.removeprefix(table.prefix)]
            for method in getattr(route, "methods", None) or ["websocket"]:
                changes = (
                    method not in ("GET", "HEAD", "websocket") and name not in table.never_noted
                )
                rule = Rule(
                    route.name,
                    needs,
                    is_marked or changes,
                    name in table.uploads,
                    route.name in _OF_THE_SERVERS_USER,
                )
                self._by_method[method].append((route, rule))
                self.by_name[route.name] = rule

    def find(self, scope: Scope) -> tuple[Rule, dict[str, str]]:
        """With the parameters in the path."""
        for route, rule in self._by_method.get(scope.get("method", "websocket"), ()):
            if found := route.path_regex.match(scope["path"]):
                return rule, found.groupdict()
        return NO_ROUTE, {}
