from django.urls import path

from console.accounts import views
from console.accounts.api import TokenListView, TokenView

pages = [
    path("login/", views.log_in, name="login"),
    path("logout/", views.log_out, name="logout"),
    path("password/", views.change_password, name="password-change"),
    path("tokens/", views.token_list, name="token-list"),
    path("tokens/<int:token_id>/revoke/", views.token_revoke, name="token-revoke"),
]
api = [
    path("tokens/", TokenListView.as_view()),
    path("tokens/<int:token_id>/", TokenView.as_view()),
]
