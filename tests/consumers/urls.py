from django.http import HttpResponse
from django.urls import include, path
from rest_framework import routers, serializers, viewsets
from rest_framework.response import Response

from tests.project import urls


class Order(serializers.Serializer):
    tea = serializers.CharField()


class Orders(viewsets.ViewSet):
    serializer_class = Order
    lookup_value_regex = "[0-9]+"
    throttle_scope = "orders"

    def list(self, request):
        return Response([])

    def create(self, request):
        return Response(status=201)

    def retrieve(self, request, pk: int):
        return Response({})


router = routers.SimpleRouter()
router.register("orders", Orders, basename="order")
shop = path("shop/", include((router.urls, "shop")))

urlpatterns = [
    path("", include("ratelimit_app.urls")),
    path("favicon.ico", lambda request: HttpResponse(status=204)),
    shop,
    *urls.urlpatterns,
]
