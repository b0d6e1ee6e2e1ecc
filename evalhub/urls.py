from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView

from evalhub import views

handler400 = views.bad_request
handler404 = views.not_found
handler500 = views.server_error
urlpatterns = [
    path("", views.home, name="home"),
    path("healthz", views.health),
    path("api/v1/schema/", SpectacularAPIView.as_view(authentication_classes=[], api_version="v1")),
    path("", include("evalhub.teams.urls")),
    path("", include("campaigns.urls")),
    path("", include("review.urls")),
]
