from django.http import HttpResponse
from django.urls import path

from ratelimit_app.decorators import ratelimit, ratelimit_exempt
from tests.project.urls import urlpatterns as project


@ratelimit("p")
@ratelimit(rate="5/min", key="ip", methods=["POST"])
def decorated(request):
    return HttpResponse()


@ratelimit_exempt
def exempt(request):
    return HttpResponse()


urlpatterns = [*project, path("decorated/", decorated), path("exempt/", exempt)]
