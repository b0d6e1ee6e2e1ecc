from django.urls import path

from campaigns.variants import api, views

urlpatterns = [
    path("golden-sets/<int:set_id>/variants/", views.variants, name="variants"),
    path("golden-sets/<int:set_id>/variants/new/", views.derive, name="variant-new"),
    path("golden-sets/variants/<int:variant_id>/", views.variant_page, name="variant"),
    path("golden-sets/variants/<int:variant_id>/accept/", views.accept, name="variant-accept"),
    path("api/v1/golden-sets/<int:set_id>/variants/", api.Variants.as_view()),
    path("api/v1/variants/<int:variant_id>/", api.OneVariant.as_view()),
    path("api/v1/variants/<int:variant_id>/accept/", api.AcceptDrafts.as_view()),
]
