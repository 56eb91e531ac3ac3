"""GitLab, through `glab`. Its merge requests go by the name of pull requests here."""

from collections.abc import Iterator
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from loopctl.run.forge.base import MAX_FAILED_CHECKS, Feedback, Forge, IssueText, PullRequest

_PROJECT = "projects/:fullpath"  # glab fills it in
_REPORTER = 20  # the lowest role that belongs to the team


class _GitLabIssue(Struct):
    iid: int
    web_url: str
    title: str
    description: str | None = None


class _Identified(Struct):
    id: int
    name: str = ""
    access_level: int = 0


class _MergeRequest(Struct):
    iid: int
    web_url: str
    title: str
    state: str
    source_branch: str
    source_project_id: int | None
    target_project_id: int
    sha: str | None = None
    head_pipeline: _Identified | None = None

    def in_common_form(self) -> PullRequest:
        return PullRequest(
            self.iid, self.web_url, self.title, self.source_branch, self.sha or "",
            self.state == "opened", self.source_project_id != self.target_project_id,
        )  # fmt: skip


class _Position(Struct):
    new_path: str | None = None
    new_line: int | None = None


class _Note(Struct):
    body: str
    author: _Identified
    resolvable: bool = False
    resolved: bool | None = None
    position: _Position | None = None


class GitLab(Forge):
    program = "glab"

    def settings(self) -> dict[str, str]:
        repository = {"GITLAB_REPO": self.repository} if self.repository else {}
        return {"GLAB_NO_PROMPT": "true", "GLAB_CHECK_UPDATE": "false", **repository}

    def issue(self, reference: str) -> IssueText:
        found = self.read(_GitLabIssue, "issue", "view", reference, "--output", "json")
        return IssueText(found.iid, found.web_url, found.title, found.description or "")

    def pull_request(self, reference: str | None) -> PullRequest:
        which = [reference] if reference else []
        return self.read(_MergeRequest, "mr", "view", *which, "--output", "json").in_common_form()

    def pull_requests(self, branch: str) -> list[PullRequest]:
        path = f"{_PROJECT}/merge_requests?{urlencode({'source_branch': branch})}"
        return [each.in_common_form() for each in self.read(list[_MergeRequest], "api", path)]

    def feedback(self, pull: PullRequest) -> Iterator[Feedback]:
        if pipeline := self.read(_MergeRequest, "api", _path(pull)).head_pipeline:
            path = f"{_PROJECT}/pipelines/{pipeline.id}/jobs?scope=failed"
            for number, job in enumerate(self.read(list[_Identified], "api", path)):
                trace = f"{_PROJECT}/jobs/{job.id}/trace"
                log = self.log("api", trace) if number < MAX_FAILED_CHECKS else ""
                yield Feedback(f"The check {job.name} failed", log)
        for note in self.read(list[_Note], "api", f"{_path(pull)}/notes?per_page=100&sort=asc"):
            if note.resolvable and not note.resolved and self._is_in_team(note.author):
                at = note.position
                place = f" on {at.new_path}:{at.new_line or 1}" if at else ""
                yield Feedback(f"A review comment{place}", note.body)

    def create(self, branch: str, base: str, title: str, body: str) -> str:
        fields = {"source_branch": branch, "target_branch": base, "description": body}
        return self._send("POST", f"{_PROJECT}/merge_requests", title=title, **fields)["web_url"]

    def update(self, pull: PullRequest, title: str, body: str) -> None:
        self._send("PUT", _path(pull), title=title, description=body)

    def comment(self, pull: PullRequest, body: str) -> None:
        self._send("POST", f"{_path(pull)}/notes", body=body)

    def _is_in_team(self, author: _Identified) -> bool:
        path = f"{_PROJECT}/members/all?user_ids={author.id}"
        return any(x.access_level >= _REPORTER for x in self.read(list[_Identified], "api", path))

    def _send(self, method: str, path: str, **fields: str) -> dict[str, str]:
        options = ("--method", method, "--header", "Content-Type: application/json", "--input", "-")
        return self.read(dict, "api", path, *options, stdin=msgspec.json.encode(fields))


def _path(pull: PullRequest) -> str:
    return f"{_PROJECT}/merge_requests/{pull.number}"
