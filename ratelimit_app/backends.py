"""Applies the policies with `logins` to every password that `authenticate` is given."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from asgiref.sync import sync_to_async
from django.core.exceptions import PermissionDenied
from django.views.decorators.debug import sensitive_variables

from ratelimit_app import compat
from ratelimit_app.identity.names import user_model
from ratelimit_app.identity.spelling import folded
from ratelimit_app.web.logins import Login, begin_logins

__all__ = ["LoginGuard"]


class LoginGuard:
    """Stands in front of each of the project's backends while a password is tried.

    The app puts it there. Listing it in AUTHENTICATION_BACKENDS is allowed, and changes nothing. It has no
    `get_user`, so that `force_login` never chooses it.
    """

    def __init__(self, backend: Any = None, begin: Callable[[], list[Login]] = list) -> None:
        self._backend = backend
        self._begin = begin

    def authenticate(self, request: Any, /, **credentials: Any) -> Any:
        logins = self._admit()
        user = self._backend and self._backend.authenticate(request, **credentials)
        if user is not None:
            _succeed(logins)
        return user

    @sensitive_variables("credentials")  # a coroutine does not inherit its caller's
    async def aauthenticate(self, request: Any, /, **credentials: Any) -> Any:
        logins = await sync_to_async(self._admit)()
        user = self._backend and await self._backend.aauthenticate(request, **credentials)
        if logins and user is not None:
            await sync_to_async(_succeed)(logins)
        return user

    def _admit(self) -> list[Login]:
        logins = self._begin()
        if any(login.state.refusal for login in logins):
            raise PermissionDenied  # Django then asks no other backend
        return logins


def _succeed(logins: list[Login]) -> None:
    for login in logins:
        login.succeed(certain=len(logins) == 1)


def guard_logins() -> None:
    compat.around_login_backends(_guarded, hidden=LoginGuard)


def _guarded(backends: Any, request: Any, /, **credentials: Any) -> Iterator[tuple[Any, str]]:
    # Error reports hide variables that are named `credentials`, so the password is kept in no other.
    if not any(_is_password(field) and credentials[field] is not None for field in credentials):
        yield from backends(request, **credentials)
        return
    # One charge, however many backends. A partial of `_names_in` would show the password in its repr.
    begin = cache(partial(begin_logins, request, lambda: _names_in(credentials)))
    for backend, path in backends(request, **credentials):
        yield LoginGuard(backend, begin), path


def _is_password(field: str) -> bool:
    return "passw" in field.lower()


def _names_in(credentials: Mapping[str, Any]) -> list[str]:
    """Each different name in the usual fields, or else the first value that is no password."""
    own = getattr(user_model(), "USERNAME_FIELD", "")
    usual = "username", own, "email", "phone", "login"
    names: dict[str, str] = {}
    for field in *usual, *credentials:
        if (field in usual or not names) and not _is_password(field) and credentials.get(field) is not None:
            with suppress(Exception):  # a value that has no text names nobody
                if name := str(credentials[field]):
                    name = _as_looked_up(name, own) if field in ("username", own) else name
                    names.setdefault(folded(name), name)
    return list(names.values()) or [""]


def _as_looked_up(name: str, field: str) -> str:
    """A field for numbers finds one account under `7`, `007` and `+7`."""
    with suppress(Exception):  # then the field finds none
        value = user_model()._meta.get_field(field).to_python(name)
        return name if value is None else str(value)
    return name
