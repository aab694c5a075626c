from django.conf.urls.i18n import i18n_patterns
from django.urls import path

from ratelimit_app.decorators import ratelimit_exempt
from tests.project import views

urlpatterns = [
    path("health/", ratelimit_exempt(lambda request: None)),
    *i18n_patterns(path("login/", views.plain, name="login")),
]
