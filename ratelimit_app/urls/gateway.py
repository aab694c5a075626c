"""What a proxy asks before it passes a request on."""

from django.urls import path

from ratelimit_app.gateway.views import check

app_name = "ratelimit_gateway"
urlpatterns = [
    path("check/", check, name="check"),
    path("check/django/", check, {"django_behind": True}, name="check-django"),
]
