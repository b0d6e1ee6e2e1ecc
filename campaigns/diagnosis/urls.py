from django.urls import path

from campaigns.diagnosis import why_api, why_views

urlpatterns = [
    path("campaigns/<int:campaign_id>/why/", why_views.why_tab, name="campaign-why"),
    path("campaigns/<int:campaign_id>/forks/", why_views.forks_page, name="campaign-forks"),
    path("campaigns/<int:campaign_id>/failures/", why_views.failures_page, name="campaign-failures"),
    path("campaigns/<int:campaign_id>/failures/type/", why_views.type_failures, name="type-failures"),
    path("campaigns/<int:campaign_id>/health/", why_views.health_page, name="campaign-health"),
    path("campaigns/<int:campaign_id>/health/probe/", why_views.probe, name="campaign-probe"),
    path("trials/<int:trial_id>/why/", why_views.trial_panel, name="trial-why"),
    path("api/v1/campaigns/<int:campaign_id>/forks/", why_api.Forks.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/deciding-tools/", why_api.DecidingTools.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/failure-types/", why_api.CampaignFailureTypes.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/failures/", why_api.Failures.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/health/", why_api.CampaignHealth.as_view()),
]
