from campaigns.agents.models import JudgeVersion
from campaigns.engine.models import Trial
from campaigns.judges.improvement import Draft, Labelled, plan_draft
from review.calibration.readings import labelled_trials


def draft_of(version: JudgeVersion) -> Draft:
    """Its next version, from what the reviewers have labelled."""
    readings = labelled_trials(version.name, version.version)
    trials = Trial.objects.select_related("task").in_bulk(reading.trial_id for reading in readings)
    labelled = [
        Labelled(trials[r.trial_id], r.reviewer, r.judge, "\n".join(r.notes), r.item.is_simulated)
        for r in readings
    ]
    return plan_draft(version, labelled)
