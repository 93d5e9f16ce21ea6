"""Quotes and variables, in the instructions that no shell reads."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from cloche.images.dockerfile.parser import Mistake
from cloche.system.threads import stop_if_abandoned

_NAME = re.compile(r"[A-Za-z_]\w*|\d+", re.ASCII)
_OPERATOR = re.compile(r":?[-+?]|##?|%%?|//?")
_MAX_RESULT, _MAX_MATCHED, _MAX_NESTING = 1 << 20, 1024, 32


def raw_words(text: str, escape: str) -> list[str]:
    """Split at spaces outside quotes and braces, and otherwise as they are."""
    escaped = re.escape(escape) + "."
    double = f'"(?:{escaped}|[^"{re.escape(escape)}])*"?'
    return re.findall(rf"(?:{escaped}|'[^']*'?|{double}|\$\{{[^}}]*\}}?|\S)+", text)


def expand(text: str, variables: Mapping[str, str], escape: str, *, quotes: bool = True) -> str:
    """Without `quotes`, as in a heredoc, they are characters like any other."""
    return _Reader(text, variables, escape).until("", quotes)


class _Reader:
    def __init__(self, text: str, variables: Mapping[str, str], escape: str) -> None:
        self._text, self._variables, self._escape = text, variables, escape
        self._place = self._depth = self._size = 0

    def _take(self) -> str:
        self._place += 1
        return self._text[self._place - 1 : self._place]

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._place)
        self._place = found.end() if found else self._place
        return found[0] if found else ""

    def until(self, ends: str, quotes: bool) -> str:
        """It takes the end too."""
        out = []
        while (letter := self._take()) and letter not in ends:
            following = self._text[self._place : self._place + 1]
            if letter == self._escape and (quotes or following in ("$", letter, *ends)):
                out.append(self._take())
            elif letter == "$":
                out.append(self._variable())
            elif quotes and letter == '"':
                out.append(self.until('"', False))
            elif quotes and letter == "'":
                if (end := self._text.find("'", self._place)) < 0:
                    raise Mistake("a ' is never closed")
                out.append(self._text[self._place : end])
                self._place = end + 1
            else:
                out.append(letter)
        if ends and not letter:
            raise Mistake(f"a closing {ends[-1]} is missing")
        return "".join(out)

    def _variable(self) -> str:
        if self._text.startswith("{", self._place):
            self._place, self._depth = self._place + 1, self._depth + 1
            if self._depth > _MAX_NESTING:
                raise Mistake(f"variables are nested over {_MAX_NESTING} deep")
            value = self._in_braces()
            self._depth -= 1
        else:
            value = self._variables.get(name, "") if (name := self._match(_NAME)) else "$"
        if (size := self._size + len(value)) > _MAX_RESULT:
            raise Mistake(f"variables expand to over {_MAX_RESULT} characters")
        self._size = size
        return value

    def _in_braces(self) -> str:
        name, operator = self._match(_NAME), self._match(_OPERATOR)
        value = self._variables.get(name, "")
        if not name or not (operator or self._take() == "}"):
            raise Mistake(f"${{{name}...}} is a substitution that Dockerfiles don't have")
        if not operator:
            return value
        word = self.until("/}" if operator[0] == "/" else "}", True)
        is_set = bool(value) if operator[0] == ":" else name in self._variables
        if operator[-1] == "-":
            return value if is_set else word
        if operator[-1] == "+":
            return word if is_set else ""
        if operator[-1] == "?":
            if not is_set:
                raise Mistake(f"{name}: {word[:200] or 'it must be set'}")
            return value
        stop_if_abandoned()
        if max(len(value), len(word)) > _MAX_MATCHED:
            raise Mistake(f"{operator} works on {_MAX_MATCHED} characters at most")
        if operator[0] != "/":
            return _trimmed(value, word, operator)
        new = self.until("}", True) if self._text[self._place - 1] == "/" else ""
        return _replaced(value, word, new[:_MAX_MATCHED], everywhere=operator == "//")


def _trimmed(value: str, pattern: str, operator: str) -> str:
    cuts = range(len(value) + 1)
    for cut in reversed(cuts) if operator in ("##", "%") else cuts:
        gone, left = (value[:cut], value[cut:])[:: 1 if operator[0] == "#" else -1]
        if fnmatchcase(gone, pattern.replace("[", "[[]")):
            return left
    return value


def _replaced(value: str, pattern: str, new: str, *, everywhere: bool) -> str:
    if pattern.count("*") > 1:
        raise Mistake("a pattern to replace can have only one *")
    shape = "".join({"*": ".*", "?": "."}.get(each) or re.escape(each) for each in pattern)
    return re.sub(shape, lambda _: new, value, count=0 if everywhere else 1) if shape else value
