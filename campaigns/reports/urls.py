from django.urls import path

from campaigns.reports import api, compare_views, views

urlpatterns = [
    path("campaigns/", views.campaign_list, name="campaigns"),
    path("campaigns/<int:campaign_id>/", views.campaign_page, name="campaign"),
    path("trials/<int:trial_id>/", views.trial_page, name="trial"),
    path("campaigns/<int:campaign_id>/compare/", compare_views.choose, name="compare"),
    path(
        "campaigns/<int:campaign_id>/compare/<int:base_id>/", compare_views.comparison_page, name="comparison"
    ),
    path("trials/<int:trial_id>/beside/", compare_views.side_by_side, name="side-by-side"),
    path("api/v1/campaigns/<int:campaign_id>/compare/<int:base_id>/", api.CampaignComparison.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/costs/", api.CampaignCosts.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/report/", api.CampaignReport.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/trials/", api.CampaignTrials.as_view()),
    path("api/v1/trials/<int:trial_id>/", api.OneTrial.as_view()),
]
