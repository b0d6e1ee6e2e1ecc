from django.urls import path

from campaigns.production.privacy import api, views

urlpatterns = [
    path("privacy/", views.privacy_page, name="privacy"),
    path("privacy/erase/", views.erase, name="erase"),
    path("api/v1/retention/", api.TeamRetention.as_view()),
    path("api/v1/erasures/", api.Erasures.as_view()),
    path("api/v1/erasures/preview/", api.ErasurePreview.as_view()),
]
