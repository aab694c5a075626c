"""Views behind other packages' authentication. They need those packages' tables, so they run in a Site."""

from django.contrib.auth.models import User
from django.db import connection
from django.urls import include, path
from ninja import NinjaAPI
from ninja.security import HttpBearer
from oauth2_provider.contrib.rest_framework import OAuth2Authentication
from rest_framework.authtoken.models import Token
from rest_framework.response import Response
from rest_framework.views import APIView
from rest_framework_api_key.permissions import BaseHasAPIKey, HasAPIKey

from ratelimit_app.decorators import ratelimit
from tests.identity.partners.models import PartnerKey
from tests.project import views


def count_queries(get_response):
    def middleware(request):
        queries = []

        def note(execute, sql, *arguments):
            queries.append(sql)
            return execute(sql, *arguments)

        with connection.execute_wrapper(note):
            response = get_response(request)
        response["Queries"] = len(queries)
        return response

    return middleware


class HasPartnerKey(BaseHasAPIKey):
    model = PartnerKey


class Fine(APIView):
    authentication_classes = [OAuth2Authentication]

    def get(self, request):
        return Response()


class Bearer(HttpBearer):
    """Returns each kind of thing that projects do, as the token's first word says."""

    def authenticate(self, request, token):
        kind, _, name = token.partition("-")
        if kind == "user":
            return User.objects.get(username=name)
        if kind == "row":
            return Token.objects.get(user__username=name)
        return {"text": name, "yes": True}.get(kind)


api = NinjaAPI(auth=Bearer())


@api.get("/")
@ratelimit("ninja")
def operation(request):
    return {}


urlpatterns = [
    path("api/plain/", views.plain),
    path("api/oauth/", Fine.as_view()),
    path("tokens/", Fine.as_view()),
    path("api/key/", Fine.as_view(permission_classes=[HasAPIKey])),
    path("api/partner/", Fine.as_view(permission_classes=[HasPartnerKey])),
    path("ninja/", api.urls),
    path("o/", include("oauth2_provider.urls")),
]
