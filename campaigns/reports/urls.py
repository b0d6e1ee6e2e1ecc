from django.urls import path

from campaigns.reports import api, views

urlpatterns = [
    path("campaigns/", views.campaign_list, name="campaigns"),
    path("campaigns/<int:campaign_id>/", views.campaign_page, name="campaign"),
    path("trials/<int:trial_id>/", views.trial_page, name="trial"),
    path("api/v1/campaigns/<int:campaign_id>/report/", api.CampaignReport.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/trials/", api.CampaignTrials.as_view()),
    path("api/v1/trials/<int:trial_id>/", api.OneTrial.as_view()),
]
