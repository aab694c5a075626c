from django.contrib import admin
from django.urls import include, path

from ratelimit_app.admin import register_on
from tests.project import urls

other_site = admin.AdminSite(name="other")
register_on(other_site)

urlpatterns = [
    *urls.urlpatterns,
    path("", include("ratelimit_app.urls.metrics")),
    path("other/", other_site.urls),
]
