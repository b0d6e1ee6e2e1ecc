from django.urls import path

from review.improvement import api, views

urlpatterns = [
    path("judges/<int:judge_id>/improve/", views.improve, name="judge-improve"),
    path("api/v1/judges/<int:judge_id>/improve/", api.Improve.as_view()),
]
