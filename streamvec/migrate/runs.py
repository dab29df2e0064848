"""Runs of format 1, which versions 0.1 and 0.2 wrote."""

from typing import Any

from streamvec.migrate.tokenizers import with_rule_spelled_out


def from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"corpus": with_rule_spelled_out(fields["corpus"])}
