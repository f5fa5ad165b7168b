"""Keeping one comment on a pull request up to date."""

from typing import Any

from pipeline.sources.github import repository_slug
from pipeline.sources.github_api import AccessDenied, Api


def pull_request_head(repository: str, number: int) -> str:
    slug = repository_slug(repository)
    with Api() as api:
        return str(api.json(f"/repos/{slug}/pulls/{number}", f"pull request {number} of {slug}")["head"]["sha"])


def put_comment(repository: str, number: int, marker: str, body: str) -> str:
    """Replaces this token's own comment that starts with `marker`, or adds one. Returns its address."""
    slug = repository_slug(repository)
    path, what = f"/repos/{slug}/issues/{number}/comments", f"a comment on pull request {number} of {slug}"
    with Api() as api:
        marked = [comment for comment in api.items(path, what) if (comment["body"] or "").startswith(marker)]
        for comment in _own(api, marked):
            changed = api.send("PATCH", f"/repos/{slug}/issues/comments/{comment['id']}", what, {"body": body})
            return str(changed["html_url"])
        return str(api.send("POST", path, what, {"body": body})["html_url"])


def _own(api: Api, comments: list[Any]) -> list[Any]:
    """Anyone can write the marker. GitHub does not tell a workflow's token who it is, but it comments as a bot."""
    try:
        login = comments and api.json("/user", "the token's user")["login"]
    except AccessDenied:
        return [comment for comment in comments if (comment["user"] or {}).get("type") == "Bot"]
    return [comment for comment in comments if (comment["user"] or {}).get("login") == login]
