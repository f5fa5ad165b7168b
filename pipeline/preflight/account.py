"""What an incomplete preflight did check, and how long the rest would take."""

from collections import Counter

from pipeline.preflight.objects import PreflightObjects
from pipeline.record.preflight import Remaining
from pipeline.report.wording import duration
from pipeline.text import counted

_MOST_GROUPS = 3


def remaining(objects: PreflightObjects) -> Remaining:
    left = {*objects.unchecked, *objects.blocking_links}
    return Remaining(objects=len(left), seconds=objects.cost(left))


def account(objects: PreflightObjects, links: str, jobs: int) -> str:
    """Such as "checked all 12 edited files, all links, 140 of 1,400 objects behind TensorImpl.h"."""
    unchecked, rest = set(objects.unchecked), [one for one in objects.stale if not one.edited]
    named = dict(Counter(one.cause for one in rest).most_common(_MOST_GROUPS))
    groups = {cause: [one.edge for one in rest if one.cause == cause] for cause in named}
    groups["with other causes"] = [one.edge for one in rest if one.cause not in named]
    edited = objects.edited
    parts = [share(len(edited - unchecked), len(edited), "edited file")] if edited else []
    parts.append(links)
    parts += [
        f"{share(len(set(edges) - unchecked), len(edges), 'object')} {why}" for why, edges in groups.items() if edges
    ]
    return f"checked {', '.join(parts)}{estimate(remaining(objects), jobs)}"


def estimate(left: Remaining, jobs: int) -> str:
    if not left.objects:
        return ""
    at_once = min(jobs, left.objects)
    return (
        f"; by the inventory's times, the other {counted(left.objects, 'object')} would take about"
        f" {duration(left.seconds / at_once)} with {counted(at_once, 'job')}"
    )


def share(done: int, total: int, noun: str) -> str:
    if done < total:
        return f"{done:,} of {counted(total, noun)}"
    return f"all {counted(total, noun)}" if total > 1 else f"the {noun}"
