from django.http import JsonResponse
from django.urls import include, path

from tests.project import urls, views


def exempt(request):
    return JsonResponse({})


exempt.ratelimit_exempt = True

urlpatterns = [
    path("", include("ratelimit_app.urls.gateway")),
    path("exempt/", exempt),
    path("named/<str:name>/", views.plain),
    *urls.urlpatterns,
]
