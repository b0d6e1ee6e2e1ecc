from django.urls import path

from campaigns.stress import api, views

urlpatterns = [
    path("campaigns/<int:campaign_id>/stress/", views.stress_page, name="stress"),
    path("campaigns/<int:campaign_id>/stress/start/", views.start, name="stress-start"),
    path("campaigns/<int:campaign_id>/stress/stop/", views.stop, name="stress-stop"),
    path("golden-sets/<int:set_id>/variants/", views.variants, name="variants"),
    path("golden-sets/<int:set_id>/variants/new/", views.derive, name="variant-new"),
    path("golden-sets/variants/<int:variant_id>/", views.variant_page, name="variant"),
    path("golden-sets/variants/<int:variant_id>/accept/", views.accept, name="variant-accept"),
    path("api/v1/campaigns/<int:campaign_id>/stress/", api.Stress.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/stress/conditions/", api.Conditions.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/stress/cancel/", api.StopStress.as_view()),
    path("api/v1/golden-sets/<int:set_id>/variants/", api.Variants.as_view()),
    path("api/v1/variants/<int:variant_id>/", api.OneVariant.as_view()),
    path("api/v1/variants/<int:variant_id>/accept/", api.AcceptDrafts.as_view()),
]
