from django.urls import path

from demo_project.api import views

app_name = "api"
urlpatterns = [
    path("search/", views.Search.as_view(), name="search"),
    path("login/", views.Login.as_view(), name="login"),
    path("generate/", views.Generate.as_view(), name="generate"),
    path("uploads/", views.Uploads.as_view(), name="uploads"),
    path("webhooks/payments/", views.PaymentWebhook.as_view(), name="payment-webhook"),
]
