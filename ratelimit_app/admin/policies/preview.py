"""What the policy form shows about the policy as it is typed."""

import copy
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS

from ratelimit_app.core.validation import InvalidPolicy
from ratelimit_app.models import Limit, Policy
from ratelimit_app.models.changes import database
from ratelimit_app.policies import wording
from ratelimit_app.policies.stored import read_tiers
from ratelimit_app.web.coverage import coverage


def _first_error(form: Any, ignored: tuple[str, ...] = ()) -> str:
    for name, errors in form.errors.items():
        if name not in ignored:
            return f"{form[name].label}: {errors[0]}" if name in form.fields else str(errors[0])
    return ""


def of_forms(form: Any, formset: Any) -> dict[str, Any]:
    if problem := _first_error(form, ("name", NON_FIELD_ERRORS)):
        return {"problem": problem}
    # A policy can be described before it has a name.
    draft = formset.instance = copy.copy(form.instance)
    draft.name = "unnamed"
    formset.is_valid()
    if problem := next(filter(None, map(_first_error, formset.forms)), ""):
        return {**of_rows(draft, []), "audiences": [], "problem": problem}
    return of_rows(draft, formset.rows())


def of_rows(row: Policy, limits: list[Limit]) -> dict[str, Any]:
    try:
        policy = row.parse(limits)
    except InvalidPolicy as error:
        return {"problem": f"{error.field}: {error.cause}"}
    return {
        "policy": policy,
        "sentence": wording.describe_policy(policy),
        "extras": wording.describe_extras(policy),
        "audiences": wording.effective_limits(policy, read_tiers(database()), algorithm=True),
        "selects": bool(policy.paths or policy.views or policy.scopes),
        "coverage": coverage(policy),
    }
