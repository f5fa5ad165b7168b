"""`comment`: put a run's verdict on its pull request, in one comment that is updated in place."""

import argparse
import os
import re
from pathlib import Path
from urllib.parse import quote

from pipeline.cli import positive
from pipeline.cli.output import print_json, progress, say
from pipeline.errors import BadInput, Exit
from pipeline.record.folder import RunFolder
from pipeline.report.comment import comment_markdown, comment_marker
from pipeline.report.view import View
from pipeline.sources.github_api import AccessDenied
from pipeline.sources.github_comments import pull_request_head, put_comment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--pull-request", type=positive, metavar="N", help="(default: only print the comment)")
    parser.add_argument("--repository", metavar="OWNER/NAME", help="(default in Actions: this one)")
    parser.add_argument("--name", help="tells apart the comments of several matrices (default: the matrix's name)")
    parser.add_argument(
        "--commit", type=_commit, default="", metavar="SHA", help="post nothing if the pull request has another head"
    )


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]*", commit := text.strip().lower()):
        raise argparse.ArgumentTypeError(f"'{text}' is not the id of a commit")
    return commit


def run(args: argparse.Namespace) -> Exit:
    record = RunFolder.at(args.run).read()
    name = re.sub(r"-(?=-)", "%2D", quote((args.name or record.matrix).strip()[:100]))  # it stands in an HTML comment
    body = comment_markdown(View(record), name, _workflow_run(), args.commit)
    url = _post(args, comment_marker(name), body) if args.pull_request else None
    if args.json:
        print_json({"body": body, "url": url})
    else:
        say(url or body)
    return Exit.PASSED


def _workflow_run() -> str | None:
    server, repository, run_id = (os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    return f"{server}/{repository}/actions/runs/{run_id}" if server and repository and run_id else None


def _post(args: argparse.Namespace, marker: str, body: str) -> str | None:
    if not (repository := (args.repository or os.environ.get("GITHUB_REPOSITORY", "")).strip()):
        raise BadInput("outside GitHub Actions, --pull-request needs --repository")
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    try:
        if not args.commit or pull_request_head(repository, args.pull_request).startswith(args.commit):
            return put_comment(repository, args.pull_request, marker, body)
        progress("The pull request has a newer commit, so its comment was left for that commit's run.")
    except AccessDenied:
        if not summary:
            raise
        progress("The token may not comment: a fork's is read-only, and others need `pull-requests: write`.")
    if summary:
        with Path(summary).open("ab") as file:
            file.write(body.encode())
    return None
