"""What comes before any policy: operators, and allow and block rules."""

from ratelimit_app.core.decision import Decision
from ratelimit_app.engine.state import RequestState
from ratelimit_app.models.clients import AccessRule


def settled_by_rules(state: RequestState, authenticated: bool) -> bool:
    """Whether no policy gets a say. Safe to repeat after WouldBlock."""
    client, clients = state.client, state.engine.clients
    if state.view.for_operators and client.is_operator():
        state.grant_exemption()
        state.leave_for_later()
        return True
    if authenticated and clients.has_personal_rules and not client.identified:
        client.identify()
    access = client.access()
    if access == AccessRule.Action.BLOCK:
        state.refuse(Decision(False, retry_after=None, status=403))
        state.leave_for_later()
        return True
    if access == AccessRule.Action.ALLOW:
        state.grant_exemption()
    if state.exempt:
        # An allowed network may still hold a blocked user.
        state.leave_for_later(rules=clients.has_personal_rules and not authenticated)
    return state.exempt
