"""Pages for the API's consumers. The other modules here are included apart, where they are wanted."""

from django.urls import path

from ratelimit_app.views.limits import limits
from ratelimit_app.views.usage import UsageView

app_name = "ratelimit_app"
urlpatterns = [
    path("limits/", limits, name="limits"),
    path("usage/", UsageView.as_view(), name="usage"),
]
