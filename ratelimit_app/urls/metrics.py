"""`path("ratelimit/", include("ratelimit_app.urls.metrics"))` serves `ratelimit/metrics/`."""

from django.urls import path

from ratelimit_app.views.metrics import metrics

urlpatterns = [path("metrics/", metrics, name="ratelimit_app_metrics")]
