"""What the two support pages share."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst
from django.views.decorators.debug import sensitive_post_parameters

from ratelimit_app.admin.client_links import page_url
from ratelimit_app.operations.support.enquiry import CannotHelp


class SupportPage(admin.ModelAdmin):  # type: ignore[type-arg]
    """Its form is posted, so that a pasted key stays out of access logs. Links fill it in by GET."""

    template = ""

    def get_urls(self) -> list[URLPattern]:
        view = sensitive_post_parameters()(self.admin_site.admin_view(self.page))
        return [path("", view, name=f"ratelimit_app_{self.opts.model_name}_changelist")]

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": self.has_view_permission(request)}

    def page(self, request: HttpRequest) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        request.current_app = self.admin_site.name
        pages = "clientlookup", "requesttester", "policy", "override", "accessrule", "throttlelog"
        context = {
            "title": capfirst(self.opts.verbose_name),
            "opts": self.opts,
            "urls": {name: page_url(self.admin_site, request, name) for name in pages},
        }
        try:
            if response := self.answer(request, request.POST or request.GET or None, context):
                return response
        except CannotHelp as error:
            context["trouble"] = str(error)
        return TemplateResponse(request, self.template, self.admin_site.each_context(request) | context)

    def answer(self, request: HttpRequest, data: Any, context: dict[str, Any]) -> HttpResponse | None:
        """Fill in the context, or return a response in place of the page."""
        raise NotImplementedError
