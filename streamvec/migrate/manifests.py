"""The steps that bring a manifest's JSON from each earlier format to the next."""

from collections.abc import Callable
from typing import Any

from streamvec.migrate import runs
from streamvec.migrate.tokenizers import with_rule_spelled_out

Fields = dict[str, Any]

# By kind, and by the version that a step starts from.
_STEPS: dict[tuple[str, int], Callable[[Fields], Fields]] = {
    ("corpus", 1): with_rule_spelled_out,
    ("run", 1): runs.from_format_1,
    ("store", 1): lambda fields: {"tokens": 0} | fields,  # `stores.py` adds them up, and converts the tables
    ("store", 2): with_rule_spelled_out,
}


def upgraded(fields: Fields) -> Fields:
    """A manifest's fields as the latest format has them. `format_version` still says what is on the disk."""
    version = fields["format_version"]
    while step := _STEPS.get((fields["kind"], version)):
        fields = step(fields)
        version += 1
    return fields


def upgraded_origin(fields: Fields) -> Fields:
    """The fields of a corpus's origin.json, which records no version of its own."""
    return with_rule_spelled_out(fields)
