"""Views that do nothing but answer: at once, slowly, in pieces, or with a chosen status."""

import asyncio
import os
import time

from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response
from rest_framework.views import APIView

CHUNKS = 3


def seconds(request):
    return float(request.GET.get("seconds", 0.1))


def whereabouts():
    return {"pid": os.getpid(), "time": time.time()}


@csrf_exempt
def plain(request, **kwargs):
    return JsonResponse(whereabouts())


@csrf_exempt
async def plain_async(request):
    return JsonResponse(whereabouts())


def slow(request):
    time.sleep(seconds(request))
    return JsonResponse(whereabouts())


async def slow_async(request):
    await asyncio.sleep(seconds(request))
    return JsonResponse(whereabouts())


def stream(request):
    def chunks():
        for _ in range(CHUNKS):
            yield b"chunk\n"
            time.sleep(seconds(request) / CHUNKS)

    return StreamingHttpResponse(chunks())


async def stream_async(request):
    async def chunks():
        for _ in range(CHUNKS):
            yield b"chunk\n"
            await asyncio.sleep(seconds(request) / CHUNKS)

    return StreamingHttpResponse(chunks())


@csrf_exempt
def status(request, code):
    return HttpResponse(status=code)


@csrf_exempt
def crash(request):
    raise RuntimeError("This view always fails.")


class Open(APIView):
    def get(self, request):
        return Response({"user": request.user.get_username(), **whereabouts()})

    def post(self, request):
        return Response({"data": request.data, **whereabouts()})


class Private(Open):
    permission_classes = [IsAuthenticated]


class Scoped(Open):
    throttle_scope = "scoped"


class Unthrottled(Open):
    throttle_classes = []
