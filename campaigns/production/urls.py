from django.urls import path

from campaigns.production import views

urlpatterns = [
    path("production/conversations/", views.conversation_list, name="conversations"),
    path("production/conversations/<int:conversation_id>/", views.conversation_page, name="conversation"),
]
