"""The languages that run_code() takes, by each name that people give them."""

_SPELLINGS = {"py": "python", "python3": "python", "js": "javascript", "node": "javascript"}
_SPELLINGS |= {"bash": "shell", "sh": "shell"}


def usual_name(language: str) -> str:
    return _SPELLINGS.get(lower := language.strip().lower(), lower)
