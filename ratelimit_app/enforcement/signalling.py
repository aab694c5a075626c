"""The signals that tell a project of a refusal or a ban."""

from ratelimit_app.core.counting import BAN
from ratelimit_app.enforcement.ticket import Ticket
from ratelimit_app.signals import client_banned, request_refused


def send_signals(ticket: Ticket) -> None:
    request, client = ticket.client.request, ticket.client.name
    refusing = {name: charge for name, charge in ticket.charges.items() if charge.retry and not charge.shadow}
    request_refused.send_robust(
        None, request=request, decision=ticket.refusal, client=client, policies=tuple(refusing)
    )
    for name, charge in refusing.items():
        for line in charge.lines:
            if line.counter.kind is BAN and line.retry and getattr(line, "mark", 0):
                client_banned.send_robust(
                    None, request=request, policy=name, client=client, duration=line.mark / 1000
                )
