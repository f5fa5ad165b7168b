"""Whether a source could be fetched, found without fetching it."""

from pipeline.config.pins import Source
from pipeline.retries import silent
from pipeline.sources.downloads import check_downloadable
from pipeline.sources.pinned_by import resolved
from pipeline.sources.remotes import remote_refs
from pipeline.sources.trees import Trees


def check_reachable(trees: Trees, source: Source) -> str:
    """Where it would come from. Raises the error that a fetch would meet. For `pinned_by`, it does read torch."""
    source = resolved(trees, source)
    if source.path:
        return "on this machine"
    if not source.repository:
        return check_downloadable(source, trees.store)
    if source.commit and trees.objects.has(source.commit):
        return "in the cache"
    remote_refs(trees.objects, source.repository, ["HEAD"], silent)
    return "reachable"
