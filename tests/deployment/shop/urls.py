from django.contrib.auth.models import User
from django.http import JsonResponse
from django.urls import path
from rest_framework.decorators import api_view
from rest_framework.response import Response

from ratelimit_app.decorators import ratelimit


@api_view()
def users(request):
    return Response(User.objects.count())


@ratelimit(rate="2/hour", key="ip")
def contact(request):
    return JsonResponse({})


@ratelimit(rate="2/hour", key="ip")
def search(request):
    return JsonResponse({})


urlpatterns = [
    path("ping/", lambda request: JsonResponse({})),
    path("users/", users),
    path("contact/", contact),
    path("search/", search),
]
