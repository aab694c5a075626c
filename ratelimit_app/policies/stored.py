"""Reading the stored policies."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from ratelimit_app import models
from ratelimit_app.conf import get_conf
from ratelimit_app.core.policy import PolicySet, Tier
from ratelimit_app.core.validation import InvalidPolicy, conflicts, parse_policy, parse_region, parse_tier

# Kind, then name, then the member's fields.
Mappings = dict[str, dict[str, dict[str, Any]]]


def read_rows(using: str) -> Mappings:
    """Return what the tables hold, valid or not, in four queries."""
    limits = defaultdict(list)
    for limit in models.Limit.objects.using(using):
        limits[limit.policy_id].append(limit.to_mapping())
    return {
        "tier": {row.name: row.to_mapping() for row in models.Tier.objects.using(using)},
        "region": {row.name: row.to_mapping() for row in models.Region.objects.using(using)},
        "policy": {
            row.name: {**row.to_mapping(), "limits": limits[row.pk]}
            for row in models.Policy.objects.using(using)
        },
    }


def parse_member(kind: str, mapping: Any) -> Any:
    if kind == "policy":
        return parse_policy(mapping, keys=get_conf().keys)
    return parse_tier(mapping) if kind == "tier" else parse_region(mapping)


def parse_rows(rows: Mappings) -> tuple[PolicySet, list[InvalidPolicy]]:
    """Return the members that are valid on their own, by name, and what is wrong with the others."""
    valid: dict[str, list[Any]] = defaultdict(list)
    errors = []
    for kind, members in rows.items():
        for name in sorted(members):
            try:
                valid[kind].append(parse_member(kind, members[name]))
            except InvalidPolicy as error:
                errors.append(error)
    return PolicySet(tuple(valid["tier"]), tuple(valid["region"]), tuple(valid["policy"])), errors


def read_stored(using: str) -> tuple[PolicySet, dict[str, str]]:
    """Return the valid set, and by name what a bulk update left invalid (`tier NAME` for a tier).

    A limit for a tier or region that is gone applies to nobody, so the rest of its policy stays in force.
    """
    stored, errors = parse_rows(read_rows(using))
    errors += conflicts(PolicySet(stored.tiers, stored.regions))
    problems = {
        error.policy if error.kind == "policy" else f"{error.kind} {error.policy}": str(error)
        for error in errors
    }
    return _first_claim_wins(stored), problems


def _first_claim_wins(stored: PolicySet) -> PolicySet:
    default = next((tier for tier in stored.tiers if tier.default), None)
    tiers = tuple(replace(tier, default=tier is default) for tier in stored.tiers)
    regions, taken = [], set[str]()
    for region in stored.regions:
        regions.append(replace(region, countries=tuple(c for c in region.countries if c not in taken)))
        taken.update(region.countries)
    return replace(stored, tiers=tiers, regions=tuple(regions))


def read_tiers(using: str) -> tuple[Tier, ...]:
    rows = {row.name: row.to_mapping() for row in models.Tier.objects.using(using)}
    return parse_rows({"tier": rows})[0].tiers
