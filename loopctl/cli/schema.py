"""The `schema` command."""

from loopctl.cli.common import Json, print_json


def schema(json: Json = False) -> None:
    """Print the JSON Schema of a spec, for editors."""
    from loopctl.spec.schema import json_schema

    print_json(json_schema())
