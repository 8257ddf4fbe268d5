"""The runs as Markdown tables. Bold figures miss their goal."""

from collections.abc import Iterator
from statistics import mean

from erasing.tables import marked, table

from serving.accuracy import BySite, Served
from serving.race import Race, target_of

MEAN_GAP, WORST_GAP = 3, 8
SOONER, BYTES_SHARE = 4, 0.25


def in_percent(runs: list[BySite]) -> list[float]:
    """Each site's mean over the seeds."""
    return [100 * mean(run[site] for run in runs) for site in runs[0]]


def accuracy_table(cases: dict[str, list[Served]]) -> str:
    rows = []
    for name, runs in cases.items():
        ours, before, pooled = (
            in_percent([getattr(run, key) for run in runs])
            for key in ("ours", "ours_before_head", "reference")
        )
        gap = mean(ours) - mean(pooled)
        worst = 100 * mean(min(run.ours[s] - run.reference[s] for s in run.ours) for run in runs)
        rows.append(
            [
                name,
                str(len(runs)),
                *(", ".join(f"{site:.0f}" for site in sites) for sites in (ours, pooled)),
                f"{mean(before):.1f} / {mean(ours):.1f} / {mean(pooled):.1f}",
                marked(f"{gap:+.1f}", gap < -MEAN_GAP),
                marked(f"{worst:+.1f}", worst < -WORST_GAP),
            ]
        )
    headings = ["Ours by site", "Pooled by site", "Mean: before the head / ours / pooled"]
    return table(["Case", "Seeds", *headings, "Gap of the mean", "Worst gap"], rows)


def race_rows(name: str, race: Race) -> Iterator[list[str]]:
    for peer, points in race.peers.items():
        target = target_of(points)
        theirs = next(point for point in points if point.accuracy >= target)
        ours = next((point for point in race.ours if point.accuracy >= target), None)
        cells = ["**not reached**", "", "", ""]
        if ours:
            sooner, share = theirs.seconds / ours.seconds, ours.bytes / theirs.bytes
            cells = [
                f"{ours.rounds} / {theirs.rounds}",
                f"{ours.seconds:.0f} / {theirs.seconds:.0f}",
                marked(f"{sooner:.1f}", sooner < SOONER),
                marked(f"{share:.2f}", share > BYTES_SHARE),
            ]
        yield [name, peer, f"{100 * target:.1f}", *cells]


def race_table(cases: dict[str, list[Race]]) -> str:
    rows = [row for name, runs in cases.items() for run in runs for row in race_rows(name, run)]
    headings = ["Rounds", "Seconds", "Times sooner", "Share of the bytes"]
    return table(["Case", "Peer", "Accuracy to reach, %", *headings], rows)
