"""Pages for logging in, passwords and API tokens."""

from django import forms
from django.contrib import messages
from django.contrib.auth import views as auth_views
from django.contrib.messages.views import SuccessMessageMixin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from console.accounts import services
from console.accounts.access import Permission, actor_of, page_requires
from console.accounts.models import Role, Token
from console.ui.lists import page_of


class _PasswordChangeView(SuccessMessageMixin, auth_views.PasswordChangeView):  # type: ignore[type-arg]
    template_name = "accounts/password.html"
    success_url = "/"
    success_message = "Your password is changed, and your other sessions are signed out."


class _TokenForm(forms.Form):
    name = forms.CharField(
        max_length=services.MAX_TOKEN_NAME_CHARACTERS, help_text="What it is for, such as ci."
    )
    role = forms.ChoiceField(
        choices=Role.choices,
        initial=Role.VIEWER,
        help_text="A viewer reads, an operator also edits policies, an admin also manages tokens.",
    )
    tenant = forms.CharField(required=False, help_text="Only for the role Tenant: whose it is.")
    node = forms.CharField(required=False, help_text="Only for the role Node: whose agent has it.")


_public = page_requires(Permission.PUBLIC)
log_in = _public(auth_views.LoginView.as_view(template_name="accounts/login.html"))
log_out = _public(auth_views.LogoutView.as_view())
change_password = page_requires(Permission.READ_OWN)(_PasswordChangeView.as_view())


@page_requires(Permission.ADMINISTER)
@never_cache
def token_list(request: HttpRequest) -> HttpResponse:
    form, secret = _TokenForm(request.POST or None, label_suffix=""), None
    if form.is_valid():
        try:
            # Shown in this reply rather than after a redirect, so that it is never stored.
            secret = services.create_token(actor=actor_of(request), **form.cleaned_data)
            form = _TokenForm(label_suffix="")
        except ValidationError as error:
            form.add_error(None, error)
    page = page_of(request, Token.objects.all())
    context = {"form": form, "secret": secret, "page": page}
    return render(request, "accounts/tokens.html", context, status=400 if form.errors else 200)


@page_requires(Permission.ADMINISTER)
@require_POST
def token_revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    services.revoke_token(actor=actor_of(request), token_id=token_id)
    messages.success(request, "The token is revoked.")
    return redirect("token-list")
