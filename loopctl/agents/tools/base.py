"""What a tool of the built-in agent is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from loopctl.agents.messages import Json, ToolDefinition
from loopctl.engine.context import Context

STRING: Json = {"type": "string"}
INTEGER: Json = {"type": "integer"}
BOOLEAN: Json = {"type": "boolean"}
_PYTHON_TYPES = {"string": str, "integer": int, "boolean": bool}


class ToolError(Exception):
    """A tool call that went wrong in a way that the model can mend."""


class Tool(Protocol):
    @property
    def definition(self) -> ToolDefinition: ...

    @property
    def concurrent(self) -> bool:
        """Whether calls of it in one reply run at the same time."""

    @property
    def repeatable(self) -> bool:
        """Whether a call that a crash cut off may be made again."""

    def call(self, context: Context, arguments: Json) -> str:
        """The text for the model. Raises ToolError."""


@dataclass(frozen=True)
class FunctionTool:
    """A tool that is a Python function of strings, integers and booleans."""

    name: str
    description: str
    parameters: dict[str, Json]
    run: Callable[..., str]  # takes the context, then the parameters by name
    optional: tuple[str, ...] = ()
    concurrent: bool = False
    repeatable: bool = True

    @property
    def definition(self) -> ToolDefinition:
        required = [name for name in self.parameters if name not in self.optional]
        schema = {"type": "object", "properties": self.parameters, "required": required}
        return ToolDefinition(self.name, self.description, schema)

    def call(self, context: Context, arguments: Json) -> str:
        return self.run(context, **self.validate(arguments))

    def validate(self, arguments: Json) -> Json:
        """The arguments without nulls, which models write for those that they leave out."""
        given = {name: value for name, value in arguments.items() if value is not None}
        for name, schema in self.parameters.items():
            if name in given or name not in self.optional:
                if not isinstance(given.get(name), _PYTHON_TYPES[schema["type"]]):
                    raise ToolError(f"{self.name} needs `{name}`, of type {schema['type']}.")
                if "enum" in schema and given[name] not in schema["enum"]:
                    raise ToolError(f"`{name}` must be one of: {', '.join(schema['enum'])}.")
        if unknown := given.keys() - self.parameters.keys():
            raise ToolError(f"{self.name} takes {', '.join(self.parameters)}, not {min(unknown)}.")
        return given
