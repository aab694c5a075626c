from django.contrib import admin
from django.contrib.staticfiles.views import serve
from django.urls import path

from tests.project import views

urlpatterns = [
    path("admin/", admin.site.urls),
    path("static/<path:path>", serve, {"insecure": True}),
    path("plain/", views.plain, name="plain"),
    path("items/<int:pk>/", views.plain, name="item"),
    path("slow/", views.slow, name="slow"),
    path("stream/", views.stream, name="stream"),
    path("status/<int:code>/", views.status, name="status"),
    path("crash/", views.crash, name="crash"),
    path("async/", views.plain_async, name="async"),
    path("async/slow/", views.slow_async, name="async-slow"),
    path("async/stream/", views.stream_async, name="async-stream"),
    path("api/open/", views.Open.as_view(), name="api-open"),
    path("api/private/", views.Private.as_view(), name="api-private"),
    path("api/scoped/", views.Scoped.as_view(), name="api-scoped"),
    path("api/unthrottled/", views.Unthrottled.as_view(), name="api-unthrottled"),
]
