"""GitHub, through `gh`."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from loopctl.run.forge.base import (
    MAX_FAILED_CHECKS,
    Feedback,
    Forge,
    ForgeError,
    IssueText,
    PullRequest,
)

_FIELDS = "number,url,title,state,headRefName,headRefOid,isCrossRepository"
_FAILED = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE")
_TEAM = ("OWNER", "MEMBER", "COLLABORATOR")  # anyone at all can review a public pull request


class _GitHubIssue(Struct):
    number: int
    url: str
    title: str
    body: str = ""


class _GitHubPull(Struct, rename="camel"):
    url: str
    number: int
    title: str = ""
    state: str = "OPEN"
    head_ref_name: str = ""
    head_ref_oid: str = ""
    is_cross_repository: bool = False

    def in_common_form(self) -> PullRequest:
        return PullRequest(
            self.number, self.url, self.title, self.head_ref_name, self.head_ref_oid,
            self.state == "OPEN", self.is_cross_repository,
        )  # fmt: skip


class _Status(Struct, rename="camel"):
    """A check run, or a commit status, which has the last three fields."""

    name: str = ""
    conclusion: str | None = None
    details_url: str | None = None
    context: str = ""
    state: str = ""
    target_url: str | None = None


class _Statuses(Struct, rename="camel"):
    status_check_rollup: list[_Status] | None = None


class _Remark(Struct):
    """A review, or one of its comments on a line."""

    author_association: str = ""
    body: str | None = None
    state: str = ""
    path: str = ""
    line: int | None = None
    subject_type: str = ""


class GitHub(Forge):
    program = "gh"

    def settings(self) -> dict[str, str]:
        repository = {"GH_REPO": self.repository} if self.repository else {}
        return {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", **repository}

    def issue(self, reference: str) -> IssueText:
        found = self.read(
            _GitHubIssue, "issue", "view", reference, "--json", "number,url,title,body"
        )
        if re.search(r"/pull/\d+$", found.url):
            raise ForgeError(f"{found.url} is a pull request. To mend it, use --from-pr.")
        return IssueText(found.number, found.url, found.title, found.body)

    def pull_request(self, reference: str | None) -> PullRequest:
        which = [reference] if reference else []
        return self.read(_GitHubPull, "pr", "view", *which, "--json", _FIELDS).in_common_form()

    def pull_requests(self, branch: str) -> list[PullRequest]:
        options = ("--head", branch, "--state", "all", "--json", _FIELDS)
        return [x.in_common_form() for x in self.read(list[_GitHubPull], "pr", "list", *options)]

    def feedback(self, pull: PullRequest) -> Iterator[Feedback]:
        checks = self.read(_Statuses, "pr", "view", pull.url, "--json", "statusCheckRollup")
        failed = [
            x for x in checks.status_check_rollup or () if (x.conclusion or x.state) in _FAILED
        ]
        for number, check in enumerate(failed):
            link = check.details_url or check.target_url or ""
            job = re.search(r"/actions/runs/\d+/jobs?/(\d+)", link)
            if job and number < MAX_FAILED_CHECKS:
                link = self.log(*_api(pull, f"actions/jobs/{job[1]}/logs"))
            yield Feedback(f"The check {check.name or check.context} failed", link)
        for kind in ("reviews", "comments"):
            remarks = self.read(
                list[_Remark], *_api(pull, f"pulls/{pull.number}/{kind}?per_page=100")
            )
            for remark in remarks:
                is_outdated = remark.path and not remark.line and remark.subject_type != "file"
                is_settled = is_outdated or remark.state in ("APPROVED", "DISMISSED")
                if remark.body and remark.author_association in _TEAM and not is_settled:
                    place = f" on {remark.path}:{remark.line or 1}" if remark.path else ""
                    yield Feedback(f"A review comment{place}", remark.body)

    def create(self, branch: str, base: str, title: str, body: str) -> str:
        options = ("--head", branch, "--base", base, "--title", title, "--body-file", "-")
        printed = self.call("pr", "create", *options, stdin=body.encode())
        if not (urls := re.findall(r"https?://\S+", printed)):
            raise ForgeError("`gh pr create` printed no URL.")
        return str(urls[-1])

    def update(self, pull: PullRequest, title: str, body: str) -> None:
        # In the versions that distributions ship, `gh pr edit` asks for fields that are gone.
        self._send("PATCH", pull, f"pulls/{pull.number}", title=title, body=body)

    def comment(self, pull: PullRequest, body: str) -> None:
        self._send("POST", pull, f"issues/{pull.number}/comments", body=body)

    def _send(self, method: str, pull: PullRequest, path: str, **fields: str) -> None:
        options = ("--method", method, "--input", "-")
        self.call(*_api(pull, path), *options, stdin=msgspec.json.encode(fields))


def _api(pull: PullRequest, path: str) -> tuple[str, ...]:
    """The arguments of a request to the repository that a pull request is in."""
    host, owner, name = pull.url.split("/")[2:5]
    return ("api", f"repos/{owner}/{name}/{path}", "--hostname", host)
