from django.urls import path

from evalhub.teams import account_views

urlpatterns = [
    path("sign-in/", account_views.sign_in, name="sign-in"),
    path("sign-out/", account_views.sign_out, name="sign-out"),
    path("join/<token>/", account_views.join),
    path("set-password/<int:user_id>/<token>/", account_views.set_password),
]
