"""The file format of policies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from ratelimit_app.core.errors import InvalidPolicy, read_fields
from ratelimit_app.core.policy import PolicySet
from ratelimit_app.core.readers import entries, shown
from ratelimit_app.core.serialization import to_mapping
from ratelimit_app.core.validation import check_references, conflicts
from ratelimit_app.policies import syntax
from ratelimit_app.policies.stored import parse_member
from ratelimit_app.policies.stored_algorithms import with_stored_algorithms

VERSION = 1
MOST_MEMBERS = 10_000


def _version(value: Any) -> None:
    if value not in (f"{VERSION}", f"{VERSION}.0"):
        raise ValueError(f"This release reads version {VERSION}, not {shown(value)}.")


def _members(
    kind: str, prepare: Callable[[Any], Any] = lambda entry: entry
) -> Callable[[Any], tuple[Any, ...]]:
    def read(value: Any) -> tuple[Any, ...]:
        members = []
        for position, entry in enumerate(entries(value, MOST_MEMBERS), 1):
            try:
                members.append(parse_member(kind, prepare(entry)))
            except InvalidPolicy as error:
                error.policy = error.policy or f"#{position}"
                raise
        return tuple(members)

    return read


_DOCUMENT = {
    "version": _version,
    "tiers": _members("tier"),
    "regions": _members("region"),
}


def parse_document(source: str | bytes, *, stored: PolicySet | None = None) -> PolicySet:
    """Read a file, or raise InvalidPolicy.

    It may name its own tiers and regions, and `stored` ones. Where it names no algorithm, a stored one stays.
    """
    document = syntax.load(source)
    if not document:
        raise InvalidPolicy("The file is empty. It should hold version, tiers, regions and policies.")
    stored = stored or PolicySet()
    prepare = partial(with_stored_algorithms, stored={policy.name: policy for policy in stored.policies})
    fields = read_fields(document, {**_DOCUMENT, "policies": _members("policy", prepare)})
    fields.pop("version", None)
    found = PolicySet(**fields)
    for conflict in conflicts(found):
        raise conflict
    tiers = dict.fromkeys(tier.name for tier in found.tiers + stored.tiers)
    regions = dict.fromkeys(region.name for region in found.regions + stored.regions)
    for policy in found.policies:
        check_references(policy, tiers, regions)
    return found


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def dump_document(policy_set: PolicySet) -> str:
    document = {"version": VERSION, **to_mapping(policy_set)}
    node: Any = _Dumper(None, default_flow_style=None, sort_keys=False).represent_data(document)  # type: ignore[arg-type]
    node.flow_style = False
    for field, members in node.value[1:]:
        for member in members.value:
            member.flow_style = field.value != "policies"
    return str(yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=110))
