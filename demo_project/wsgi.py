import os

from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "demo_project.settings")

# The demo has no web server in front of it to serve static files.
application = StaticFilesHandler(get_wsgi_application())
