"""A path as the refusal log may show it.

A link to reset a password is still good after it was refused, and the log has other readers.
"""

import re

from django.http import HttpRequest

_SECRET_NAME = re.compile("token|key|secret|sig|code|pass|otp|invit", re.IGNORECASE)
# Where there is no URL pattern to go by: a long random word, or a UUID.
_SECRET_SHAPE = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[^\W_]{20,}", re.IGNORECASE)
_LONGEST = 1000


def logged_path(request: HttpRequest) -> str:
    path = request.path
    if route := request.resolver_match:
        for name, value in route.kwargs.items():
            if value and _SECRET_NAME.search(name):
                path = path.replace(str(value), "*")
    return _SECRET_SHAPE.sub("*", path[:_LONGEST]) if len(path) > 20 else path
