"""What a new sandbox may be asked to be, whichever front door the request came by."""

from __future__ import annotations

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from cloche.config.fleet import Word
from cloche.control.lifecycle_options import Mounts, Upkeep
from cloche.control.lifecycle_options import Strict as Strict
from cloche.errors import InvalidArgumentError
from cloche.host.imaging.registry import Login

_MAX_ENV_BYTES = 128 << 10


def system_text(text: str) -> str:
    """Text that becomes a C string. Surrogates U+DC80 to U+DCFF stand for bytes outside UTF-8."""
    if b"\0" in text.encode(errors="surrogateescape"):
        raise ValueError("must not hold a NUL character")
    return text


def _environment(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not name or "=" in name:
            raise ValueError(f"{name!r} is not a variable's name")
    if sum(len(name) + len(value) for name, value in env.items()) > _MAX_ENV_BYTES:
        raise ValueError(f"must be {_MAX_ENV_BYTES >> 10} KiB or less")
    return env


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name):
        raise ValueError("must be letters, digits, '.', '_' and '-', with a letter or digit first")
    return name


SystemText = Annotated[str, AfterValidator(system_text)]
Environment = Annotated[dict[SystemText, SystemText], AfterValidator(_environment)]
Name = Annotated[str, Field(max_length=63), AfterValidator(_name)]
PolicyDocument = Annotated[
    Any,
    Field(description='"none", "packages" (the default), "public", or {"allow": [], "deny": []}.'),
]
MAX_SECRETS_GIVEN = 64
TAG_KEY = r"^[A-Za-z0-9][A-Za-z0-9._:/-]*$"
Tags = Annotated[
    dict[
        Annotated[str, Field(pattern=TAG_KEY, max_length=128)],
        Annotated[str, Field(max_length=1024)],
    ],
    Field(max_length=64),
]
Command = SystemText | list[SystemText]
_UNSAID = BeforeValidator(lambda given: None if given in (False, "", [], {}) else given)
Region = Annotated[
    Word | None, _UNSAID, Field(description="In a fleet: where it, and all that it stores, stay.")
]
Labels = Annotated[
    Annotated[dict[Word, Word], Field(max_length=64)] | None,
    _UNSAID,
    Field(description="In a fleet: those that its host must have."),
]


class WithLogins(Strict):
    logins: dict[str, Login] = Field(
        {}, max_length=100, description="By registry, for images that must be pulled. Not kept."
    )


class Resources(WithLogins):
    """What a build's sandboxes and a template's can be given too."""

    engine: str | None = Field(None, max_length=64, description="`microvm` or `gvisor`.")
    cpus: int | None = Field(None, ge=1)
    memory_mib: int | None = Field(None, ge=128)
    disk_mib: int | None = Field(None, ge=16)
    network: PolicyDocument = None
    secrets: list[str] | None = Field(None, max_length=MAX_SECRETS_GIVEN, description="Names.")

    @field_validator("secrets", mode="before")
    @classmethod
    def _empty_is_unsaid(cls, value: object) -> object:
        return None if value is False or value == {} else value


class MachineOptions(Resources):
    image: str | None = Field(
        None, max_length=4096, description="A name or id here, a template, or a registry's image."
    )
    snapshot: str | None = Field(None, max_length=128, description="An id or a name.")
    env: Environment = Field({})
    init: Literal["systemd", "none"] | None = Field(None, description="Needs the engine `microvm`.")
    nested: bool | None = Field(None, description="Give the guest /dev/kvm. Needs a host with KVM.")
    entrypoint: bool = Field(False, description="Start the image's ENTRYPOINT and CMD.")
    region: Region = None

    @field_validator("init", mode="before")
    @classmethod
    def _false_is_none(cls, value: object) -> object:
        return "none" if value is False else value


class SandboxChanges(Upkeep):
    """What is left out stays as it is."""

    tags: Tags = Field({}, description="In place of all that it has.")


class SandboxOptions(Upkeep, MachineOptions):
    keeps_copies: ClassVar[bool] = True
    """Whether a snapshot's files come with their copies of volumes."""

    template: str | None = Field(None, max_length=128, description="NAME, NAME:VERSION or an id.")
    memory: bool | None = Field(None, description="False takes only the snapshot's files.")
    agent: str | None = Field(
        None, max_length=63, description="Give it this coding agent's image, model key and host."
    )
    name: Name | None = None
    tags: Tags = Field({})
    throwaway: bool = Field(False, description="Delete it when no request has used it for 10 s.")
    volumes: Mounts = Field(None, description="By path. A string is a volume's id or name.")
    queue_timeout: float | None = Field(
        None, gt=0, le=86_400, description="Seconds to wait for room, if there is none."
    )
    labels: Labels = None

    @field_validator("memory", mode="before")
    @classmethod
    def _is_no_size(cls, value: object) -> object:
        if not (value is None or isinstance(value, bool)):
            raise ValueError("says whether to restore a snapshot's memory; a size is memory_mib")
        return value

    def asked_size(self) -> dict[str, int]:
        return self.model_dump(include={"cpus", "memory_mib", "disk_mib"}, exclude_none=True)

    def refuse_what_cannot_be_honoured(self) -> None:
        if self.image and self.snapshot is not None:
            raise InvalidArgumentError("a snapshot brings its own image: give one or the other")
        if self.template is not None and (self.image or self.snapshot is not None):
            raise InvalidArgumentError("a template brings its own image: give one or the other")
        if self.memory is not None and self.snapshot is None and self.template is None:
            raise InvalidArgumentError(
                "memory=False, or --files-only, needs a snapshot to take the files from",
                "Name one, or leave the option out.",
            )

    @classmethod
    def like(cls, other: Resources, kind: type[Resources], **more: object) -> SandboxOptions:
        """With those of another's fields that `kind` has."""
        return cls.model_validate({name: getattr(other, name) for name in kind.model_fields} | more)
