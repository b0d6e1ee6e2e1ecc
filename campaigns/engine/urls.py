from django.urls import path

from campaigns.engine import api, upload_api, views

urlpatterns = [
    path("campaigns/new/", views.new, name="campaign-new"),
    path("campaigns/new/forecast/", views.show_forecast, name="campaign-forecast"),
    path("campaigns/new/yaml/", views.new_from_yaml, name="campaign-from-yaml"),
    path("campaigns/<int:campaign_id>/yaml/", views.download_yaml, name="campaign-yaml"),
    path("campaigns/<int:campaign_id>/pause/", views.pause, name="campaign-pause"),
    path("campaigns/<int:campaign_id>/resume/", views.resume, name="campaign-resume"),
    path("campaigns/<int:campaign_id>/cancel/", views.cancel, name="campaign-cancel"),
    path("campaigns/<int:campaign_id>/again/", views.again, name="campaign-again"),
    path("api/v1/campaigns/", api.Campaigns.as_view()),
    path("api/v1/campaigns/upload/", upload_api.UploadCampaign.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/", api.CampaignDetail.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/pause/", api.Pause.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/resume/", api.Resume.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/cancel/", api.Cancel.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/relay/", api.RelayVisit.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/again/", api.RunAgain.as_view()),
]
