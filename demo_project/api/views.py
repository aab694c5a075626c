import hashlib
import time

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status
from rest_framework.authtoken.views import ObtainAuthToken
from rest_framework.parsers import MultiPartParser
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.views import APIView

from demo_project.api import catalogue
from ratelimit_app import limiter

SECONDS_PER_TOKEN = 0.001


class PromptSerializer(serializers.Serializer):
    prompt = serializers.CharField(max_length=500)
    max_tokens = serializers.IntegerField(min_value=1, max_value=1000, default=50)


class UploadSerializer(serializers.Serializer):
    file = serializers.FileField()


class PaymentEventSerializer(serializers.Serializer):
    event = serializers.CharField(max_length=100)


def validated(serializer_class, request):
    serializer = serializer_class(data=request.data)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


class Search(APIView):
    """Find teas by name, kind, origin or taste."""

    @extend_schema(parameters=[OpenApiParameter("q")], responses=dict)
    def get(self, request):
        return Response({"results": catalogue.search(request.query_params.get("q", ""))})


class Login(ObtainAuthToken):
    """Exchange a username and password for a token."""

    throttle_classes = api_settings.DEFAULT_THROTTLE_CLASSES  # DRF's view turns throttling off


class Generate(APIView):
    """Write tasting notes. Charged by the token."""

    serializer_class = PromptSerializer

    @extend_schema(responses=dict)
    def post(self, request):
        order = validated(self.serializer_class, request)
        words = catalogue.tasting_notes(order["prompt"], order["max_tokens"])
        time.sleep(len(words) * SECONDS_PER_TOKEN)
        tokens = len(order["prompt"].split()) + len(words)
        limiter.settle(request, "generate", cost=tokens)
        return Response({"text": " ".join(words), "tokens": tokens})


class Uploads(APIView):
    """Take a file and answer with its checksum. Nothing is kept."""

    parser_classes = [MultiPartParser]
    permission_classes = [IsAuthenticated]
    serializer_class = UploadSerializer

    @extend_schema(responses={201: dict})
    def post(self, request):
        file = validated(self.serializer_class, request)["file"]
        checksum = hashlib.sha256()
        for chunk in file.chunks():
            checksum.update(chunk)
        receipt = {"name": file.name, "bytes": file.size, "sha256": checksum.hexdigest()}
        return Response(receipt, status=status.HTTP_201_CREATED)


class PaymentWebhook(APIView):
    """Acknowledge an event from the payment provider. Never limited."""

    authentication_classes = []
    serializer_class = PaymentEventSerializer

    @extend_schema(responses={202: PaymentEventSerializer})
    def post(self, request):
        return Response(validated(self.serializer_class, request), status=status.HTTP_202_ACCEPTED)
