"""A wsgi.py that uses the limiter before the server forks. WARM_UP is the code that does so."""

import os

from django.core.wsgi import get_wsgi_application

application = get_wsgi_application()

from ratelimit_app import limiter  # noqa: E402
from tests.deployment.project import call  # noqa: E402

exec(os.environ["WARM_UP"], {"call": call, "limiter": limiter})
