"""Changing a golden set by hand. Each change is a version."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from campaigns.golden.difference import changed_fields
from campaigns.golden.forms import FirstTaskForm, TaskForm
from campaigns.golden.models import GoldenSet, GoldenTask, GoldenVersion
from campaigns.golden.versions import (
    TaskChanged,
    add_task,
    delete_task,
    edit_task,
    restore_version,
    start_set,
)
from campaigns.golden.views import asked_version
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from evalhub.text import counted


def show_saved(request: TeamRequest, version: GoldenVersion, page: str = "golden-set") -> HttpResponse:
    tasks = counted(version.task_count, "task")
    messages.success(request, f"Saved. {version.golden_set} is at version {version.number}, with {tasks}.")
    return redirect(page, version.golden_set_id)


@requires(Ability.EDIT)
def task_new(request: TeamRequest, set_id: int | None = None) -> HttpResponse:
    """Adds a task to a set, or starts a set with it."""
    golden_set = None if set_id is None else get_object_or_404(GoldenSet, pk=set_id)
    form = (TaskForm if golden_set else FirstTaskForm)(request.POST or None, request.FILES, {})
    if form.is_valid():
        with form.showing_refusals():
            if golden_set:
                version = add_task(request.member, golden_set, form.value)
            else:
                version = start_set(
                    request.member, form.cleaned_data["name"], [form.value], "Started by hand"
                )
            return show_saved(request, version, "golden-add" if "another" in request.POST else "golden-set")
    return render(request, "campaigns/golden/edit.html", {"set": golden_set, "form": form})


@requires(Ability.EDIT)
def task_edit(request: TeamRequest, golden_task_id: int) -> HttpResponse:
    opened = get_object_or_404(GoldenTask, pk=golden_task_id)
    form = TaskForm(request.POST or None, request.FILES, opened.content)
    context = {"set": opened.golden_set, "form": form, "row": opened}
    if form.is_valid():
        with form.showing_refusals():
            try:
                return show_saved(request, edit_task(request.member, opened, form.value))
            except TaskChanged as conflict:
                # The form now stands on what the other editor left, so saving again is a decision.
                current = conflict.current
                theirs = current and changed_fields(opened.content, current.content)
                context |= {"row": current, "conflict": conflict, "theirs": theirs}
    return render(request, "campaigns/golden/edit.html", context)


@requires(Ability.EDIT)
@require_POST
def task_delete(request: TeamRequest, golden_task_id: int) -> HttpResponse:
    return show_saved(request, delete_task(request.member, get_object_or_404(GoldenTask, pk=golden_task_id)))


@requires(Ability.EDIT)
@require_POST
def restore(request: TeamRequest, set_id: int) -> HttpResponse:
    return show_saved(request, restore_version(request.member, asked_version(request, set_id)))
