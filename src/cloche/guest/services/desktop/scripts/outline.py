"""A page's accessibility tree, without the nodes that say nothing."""

from __future__ import annotations

import contextlib

from .answers import Fields, fitting
from .cdp import CdpError
from .tabs import Tab

MAX_NODES, _MAX_TEXT, _MAX_FRAMES = 20_000, 2000, 32
_MUTE = ("none", "generic", "LabelText", "MenuListPopup", "paragraph")
_LEFT_OUT = ("InlineTextBox", "LineBreak", "ListMarker")
_ROLES = {"StaticText": "text", "RootWebArea": "document"}
_STATES = (
    "checked",
    "disabled",
    "expanded",
    "focused",
    "invalid",
    "pressed",
    "required",
    "selected",
)


def _text(node: Fields, name: str) -> str:
    return str(node.get(name, {}).get("value", "")).strip()[:_MAX_TEXT]


def _describe(node: Fields, depth: int) -> Fields:
    given = {each["name"]: each["value"].get("value") for each in node.get("properties", ())}
    role = _text(node, "role")
    return {
        "depth": depth,
        "role": _ROLES.get(role, role.lower()),
        "name": _text(node, "name"),
        "value": _text(node, "value") or None,
        "url": str(given.get("url", ""))[:_MAX_TEXT] if role == "link" else None,
        "states": [name for name in _STATES if given.get(name) not in (None, False, "false")],
        "ref": None if role in _ROLES else node.get("backendDOMNodeId"),
    }


async def of_page(tab: Tab) -> Fields:
    """In the order of reading. A frame of another site runs in another process, and is left out."""
    found: list[Fields] = []
    # Each is a node, its frame's nodes, its depth, and what its nearest shown ancestor has said.
    left = await _root(tab, {}, 0)
    frames = 0
    while left and len(found) < MAX_NODES:
        node, nodes, depth, said = left.pop()
        if (role := _text(node, "role")) in _LEFT_OUT:
            continue
        entry = _describe(node, depth)
        is_echo = role == "StaticText" and entry["name"] in said
        if not (node["ignored"] or is_echo or (role in _MUTE and not entry["name"])):
            found.append(entry)
            depth, said = depth + 1, f"{entry['name']} {entry['value'] or ''}"
            said = "" if role == "RootWebArea" else said
        if role == "Iframe" and (frames := frames + 1) <= _MAX_FRAMES:
            with contextlib.suppress(CdpError, KeyError):
                owner = await tab.call("DOM.describeNode", backendNodeId=node["backendDOMNodeId"])
                left += await _root(tab, {"frameId": owner["node"]["frameId"]}, depth)
        children = (nodes[key] for key in reversed(node.get("childIds", ())) if key in nodes)
        left += [(child, nodes, depth, said) for child in children]
    tab.refs |= {each["ref"] for each in found}
    return {"nodes": (sent := fitting(found)), "truncated": bool(left) or len(sent) < len(found)}


async def _root(
    tab: Tab, frame: Fields, depth: int
) -> list[tuple[Fields, dict[str, Fields], int, str]]:
    nodes = (await tab.call("Accessibility.getFullAXTree", **frame))["nodes"]
    return [(node, {each["nodeId"]: each for each in nodes}, depth, "") for node in nodes[:1]]
