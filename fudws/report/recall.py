"""The exports that an erasure cannot reach, and who was given them."""

from collections.abc import Mapping

from fudws.report.facts import ExportToRecall
from fudws.report.timeline import Timeline, select
from server_app.workspace import events


def exports_to_recall(
    timeline: Timeline, request: events.Request, recipients: Mapping[int, str]
) -> list[ExportToRecall]:
    """Those that learned from its images, and left before the last erasure that it needed."""
    end = timeline.made_exact_by(request) or timeline.erasure_of(request) or len(timeline.entries)
    return [
        ExportToRecall(
            entry=entry.number,
            time=entry.time,
            file=export.file,
            recipient=recipients.get(entry.number),
        )
        for entry, export in select(timeline.entries[:end], events.Exported)
        if timeline.touched(request, timeline.history.models[export.model])
    ]
