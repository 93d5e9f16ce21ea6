"""The gateway's own answers: why a request was refused, and how to allow it."""

from __future__ import annotations

import shlex

from cloche.network.http.messages import Response, plain_response
from cloche.network.policy.judge import Refused, Verdict


def remedy(verdict: Verdict, sandbox_id: str) -> str | None:
    if verdict.wanted:
        rule = shlex.quote(verdict.wanted)
        return (
            f"To allow it, run outside: cloche net allow {sandbox_id} {rule}\n"
            f"For a new sandbox: --allow {rule}"
        )
    if verdict.rule and not verdict.allowed:
        rule = shlex.quote(verdict.rule.label)
        return f"To drop that rule, run outside: cloche net rm {sandbox_id} {rule}"
    return verdict.hint


def answer_to(error: Refused | OSError, sandbox_id: str) -> Response:
    return (
        _refusal(error.verdict, sandbox_id) if isinstance(error, Refused) else _failure(str(error))
    )


def _refusal(verdict: Verdict, sandbox_id: str) -> Response:
    """Many programs show the status line and nothing else, so that says why too."""
    text = f"Cloche refused this request: {verdict.reason}.\n{remedy(verdict, sandbox_id) or ''}"
    line = f"Refused by Cloche: {_plain(verdict.reason)}"
    return plain_response(403, line, text.strip() + "\n", (b"Cloche-Verdict", b"denied"))


def _failure(reason: str) -> Response:
    text = f"Cloche's gateway failed: {reason}.\n"
    return plain_response(
        502, f"Bad Gateway: {_plain(reason)}", text, (b"Cloche-Verdict", b"failed")
    )


def _plain(text: str) -> str:
    return text[:300].encode("unicode_escape").decode()
