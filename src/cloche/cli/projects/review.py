"""Shows what an agent proposes, and applies it."""

from __future__ import annotations

from cloche.cli.display import note, plain, write, write_safely
from cloche.cli.projects.proposal import Edit, Proposal


def _heading(edit: Edit) -> str:
    kinds = [mark and mark.partition(" ")[0] for mark in (edit.old, edit.new)]
    what = f" (a link to {edit.target})" if edit.target is not None else ""
    if not what and kinds[0] != kinds[1] and "program" in kinds and edit.new:
        what = " (executable)" if kinds[1] == "program" else " (no longer executable)"
    return plain(
        f"{edit.change} {edit.name}{what}" + f": HELD BACK, {edit.fault}" * bool(edit.fault)
    )


def show(proposal: Proposal) -> None:
    for edit in proposal.edits:
        write("stdout", f"# {_heading(edit)}\n")
        if (patch := proposal.patch(edit)) is not None:
            write_safely("stdout", patch)
        elif edit.target is None:
            write("stdout", "# It is not shown: it is large, or not text.\n")
    if ignored := proposal.survey.ignored:
        some = ", ".join(ignored[:5]) + f" and {len(ignored) - 5} more" * (len(ignored) > 5)
        write("stdout", f"# Left out, since git ignores them: {plain(some)}\n")
    if proposal.survey.has_other_commits:
        write("stdout", "# Left out: commits on another branch, in a stash or in a worktree\n")
    if not proposal.edits:
        note("there is no change to apply")


def as_json(proposal: Proposal) -> list[dict[str, object]]:
    return [
        {"path": it.name, "change": it.change, "patch": proposal.patch(it), "held_back": it.fault}
        | {"link": it.target}
        for it in proposal.edits
    ]


def apply(proposal: Proposal) -> bool:
    """Whether all of it was applied."""
    proposal.apply()
    project, held = proposal.project, [each for each in proposal.edits if each.fault]
    count = len(proposal.edits) - len(held)
    note(f"applied {count} change{'s' * (count != 1)} to {project.folder}")
    for edit in held:
        note(plain(f"held back {edit.name}: {edit.fault}"))
    if held:
        note(f"get the rest with `cloche cp {proposal.box.id}:{project.place}/PATH PATH`")
    return not held
