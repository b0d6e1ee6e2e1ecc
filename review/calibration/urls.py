from django.urls import path

from review.calibration import api, views

urlpatterns = [
    path("campaigns/<int:campaign_id>/corrected/", views.corrected_panel, name="campaign-corrected"),
    path("campaigns/<int:campaign_id>/review/", views.review_tab, name="campaign-review"),
    path("campaigns/<int:campaign_id>/calibration/", views.campaign_calibration, name="campaign-calibration"),
    path("judges/<int:judge_id>/calibration/", views.judge_calibration, name="judge-calibration"),
    path("review/samples/<int:sample_id>/", views.sample_page, name="sample"),
    path("trust/", views.trust_settings, name="trust"),
    path("api/v1/campaigns/<int:campaign_id>/calibration/", api.CampaignCalibration.as_view()),
]
