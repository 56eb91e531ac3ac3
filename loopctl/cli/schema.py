"""The `schema` command."""

from loopctl.cli.common import Json, print_json
from loopctl.spec.schema import json_schema


def schema(json: Json = False) -> None:
    """Print the JSON Schema of a spec, for editors."""
    print_json(json_schema())
