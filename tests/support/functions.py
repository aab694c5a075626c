"""A project's own functions."""

from ratelimit_app import limiter


def organization(request):
    return request.user.email.partition("@")[2] if request.user.is_authenticated else None


def tier(request):
    return "pro" if request.user.username == "alice" else None


def from_session(request):
    return request.session["plan"]


def unless_staff(request):
    return limiter.SKIP if request.user.is_staff else request.user.pk
