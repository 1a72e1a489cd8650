from django.urls import URLPattern, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from console.accounts.access import Permission, page_requires

# They describe the product, and nothing of this installation.
_public = page_requires(Permission.PUBLIC)

pages = [
    path("api/schema/", _public(SpectacularAPIView.as_view()), name="api-schema"),
    path(
        "api/docs/",
        _public(
            SpectacularSwaggerSplitView.as_view(
                url_name="api-schema", template_name="api/docs.html"
            )
        ),
        name="api-docs",
    ),
]
api: list[URLPattern] = []
