import json

from django.http import JsonResponse
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response
from rest_framework.views import APIView
from rest_framework_simplejwt.authentication import JWTAuthentication, JWTStatelessUserAuthentication

from ratelimit_app.authentication import ApiKeyAuthentication, HasApiKey
from tests.project import urls, views


@csrf_exempt
def form(request):
    return JsonResponse({"username": request.POST.get("username")})


@csrf_exempt
def raw_json(request):
    return JsonResponse(json.loads(request.body))


@csrf_exempt
async def raw_json_async(request):
    return JsonResponse(json.loads(request.body))


class Login(APIView):
    authentication_classes = []

    def post(self, request):
        return Response({"username": str(request.data.get("username"))})


class Webhook(Login):
    def post(self, request):
        return Response({"length": len(request.body)})


def signed_in_by(authentication, permission=IsAuthenticated):
    return views.Open.as_view(authentication_classes=[authentication], permission_classes=[permission])


urlpatterns = [
    *urls.urlpatterns,
    path("form/", form),
    path("json/", raw_json),
    path("async/json/", raw_json_async),
    path("api/login/", Login.as_view()),
    path("api/webhook/", Webhook.as_view()),
    path("api/jwt/", signed_in_by(JWTAuthentication)),
    path("api/stateless/", signed_in_by(JWTStatelessUserAuthentication)),
    path("api/key/", signed_in_by(ApiKeyAuthentication)),
    path("api/any-key/", signed_in_by(ApiKeyAuthentication, HasApiKey)),
    re_path(r"^routed/(?P<pk>[^/.]+)/$", views.plain),
    path("codes/<code>/", views.plain),
]
