"""The signals that tell a project of a refusal or a ban."""

from ratelimit_app.core.counting import BAN
from ratelimit_app.engine.state import RequestState
from ratelimit_app.signals import client_banned, request_refused


def send_signals(state: RequestState) -> None:
    request, client = state.client.request, state.client.name
    refusing = {name: charge for name, charge in state.checks.items() if charge.retry and not charge.shadow}
    request_refused.send_robust(
        None, request=request, decision=state.refusal, client=client, policies=tuple(refusing)
    )
    for name, charge in refusing.items():
        for line in charge.lines:
            if line.counter.kind is BAN and line.retry and getattr(line, "mark", 0):
                client_banned.send_robust(
                    None, request=request, policy=name, client=client, duration=line.mark / 1000
                )
