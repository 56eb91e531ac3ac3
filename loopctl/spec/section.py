"""What every mapping in a spec has in common."""

from typing import Any, ClassVar, Self

from msgspec import Meta, Struct, structs, to_builtins


def about(description: str) -> Meta:
    """A key's description, for the JSON Schema and the reference."""
    return Meta(description=description)


class Section(Struct, frozen=True):
    """The base class of every mapping in a spec."""

    main_key: ClassVar[str] = ""  # the key that a bare value is taken for

    @classmethod
    def in_full(cls, value: object) -> object:
        """Expand a shorthand, such as a bare command, to the mapping that it stands for."""
        is_bare = cls.main_key and not isinstance(value, dict | list)
        return {cls.main_key: value} if is_bare else value

    def check_together(self) -> None:
        """Raise a ValueError if values that are right one by one do not go together."""

    def replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)

    def as_values(self) -> dict[str, Any]:
        """Every key with its value, as JSON would hold them."""
        values: dict[str, Any] = to_builtins(self)
        return values
