from django.urls import path

from campaigns.operations import views

urlpatterns = [
    path("system/", views.system, name="system"),
    path("api/v1/system/", views.SystemStatus.as_view()),
    path("metrics", views.metrics),
]
