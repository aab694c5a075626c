from django.contrib import admin
from django.http import HttpResponse
from django.urls import include, path
from rest_framework.response import Response
from rest_framework.views import APIView

from ratelimit_app.authentication import ApiKeyAuthentication
from ratelimit_app.throttling import UserRateThrottle


async def page(request, **kwargs):
    return HttpResponse()


class Who(APIView):
    def get(self, request):
        return Response(request.user.get_username())


class OnceAMinute(UserRateThrottle):
    rate = "1/min"


urlpatterns = [
    path("admin/", admin.site.urls),
    path("", include("ratelimit_app.urls.metrics")),
    path("page/", page),
    path("team/", page),
    path("member/", page),
    path("quota/", page),
    path("items/<int:pk>/", page),
    path("form/", page),
    path("who/", Who.as_view(authentication_classes=[ApiKeyAuthentication])),
    path("drop-in/", Who.as_view(throttle_classes=[OnceAMinute])),
]
