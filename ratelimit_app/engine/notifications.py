"""The signals that tell a project of a refusal or a ban."""

from ratelimit_app.core.counting import BAN
from ratelimit_app.engine.state import RequestState
from ratelimit_app.signals import client_banned, request_refused


def has_receivers() -> bool:
    return bool(request_refused.receivers or client_banned.receivers)


def send_signals(state: RequestState) -> None:
    request, client = state.client.request, state.client.name
    refusing = {
        name: check for name, check in state.checks.items() if check.retry and not check.effective.shadow
    }
    request_refused.send_robust(
        None, request=request, decision=state.refusal, client=client, policies=tuple(refusing)
    )
    for name, check in refusing.items():
        for ban in check.results_of(BAN):
            if ban.taken:
                client_banned.send_robust(
                    None, request=request, policy=name, client=client, duration=ban.retry / 1000
                )
