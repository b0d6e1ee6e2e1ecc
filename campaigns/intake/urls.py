from django.urls import path

from campaigns.intake import api, views

urlpatterns = [
    path("imports/", views.upload, name="import"),
    path("campaigns/<int:campaign_id>/export/", views.export, name="campaign-export"),
    path("api/v1/imports/", api.Imports.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/export/", api.Export.as_view()),
]
