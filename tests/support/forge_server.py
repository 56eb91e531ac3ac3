"""A stand-in for GitHub's and GitLab's APIs, which the real `gh` and `glab` are pointed at.

Both reach it as their proxy, so no request of theirs can go anywhere else. What they push to is a
bare repository on this machine.
"""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.loopback import Listener
from tests.support.project import need

TOKEN = "dummy0forge0token0for0tests"
PROGRAMS = {"github": "gh", "gitlab": "glab"}


class ForgeConnection(BaseHTTPRequestHandler):
    def answer(self):
        forge, url = self.server.owner, urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers.get("transfer-encoding") and (size := int(self.rfile.readline(), 16)):
            raw += self.rfile.read(size + 2)[:-2]
        given = json.loads(raw) if raw else dict(parse_qsl(url.query))
        if TOKEN not in str(self.headers):
            status, reply = 401, {"message": "Bad credentials"}
        elif forge.is_down and (self.command != "GET" and "query" not in given.get("query", "")):
            status, reply = 422, {"message": "Out of order"}
        else:
            reply = forge.answer(self.command, unquote(url.path), given)
            status, reply = (404, {"message": "Not Found"}) if reply is None else (200, reply)
        body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        kind = "text/plain" if isinstance(reply, str) else "application/json"
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = answer

    def log_message(self, *_):
        pass


class ForgeServer:
    def __init__(self, project, kind):
        self.project, self.kind, self.remote = project, kind, project.root / "remote.git"
        self.url = f"http://{kind}.localhost/shop/app"
        self.issues = {}  # by number: title and body
        self.pulls = []  # each has branch, base, title, body, is_open and comments
        self.failed_log = None
        self.remarks = []  # review comments: whether by the team, and the text
        self.is_down = False  # it refuses every change
        self.labelled = []  # the numbers of the issues with the label `agent`
        self.on_open = lambda: None  # called when a pull request exists, before the answer is sent

    def __enter__(self):
        self._listener = Listener(("127.0.0.1", 0), ForgeConnection)
        self._listener.owner = self
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        proxy = f"http://127.0.0.1:{self._listener.server_port}"
        tools, program = self.project.root / "forge-tools", PROGRAMS[self.kind]
        settings = self.project.root / "glab"
        for folder in (tools, settings):
            folder.mkdir()
        (tools / program).symlink_to(Path(need(program)).resolve())
        (settings / "config.yml").write_text(
            "hosts:\n  gitlab.localhost:\n    api_protocol: http\n"
        )
        (settings / "config.yml").chmod(0o600)
        self.tools = tools
        self.env = {
            "PATH": f"{tools}{os.pathsep}{self.project.env['PATH']}",
            "http_proxy": proxy,
            "https_proxy": proxy,
            "no_proxy": "127.0.0.1",
            "DO_NOT_TRACK": "1",
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_HOST": "github.localhost",
            "GLAB_CONFIG_DIR": str(settings),
            "GLAB_CHECK_UPDATE": "false",
            "GLAB_SEND_TELEMETRY": "false",
            {"github": "GH_TOKEN", "gitlab": "GITLAB_TOKEN"}[self.kind]: TOKEN,
        }
        self.project.env |= self.env
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()

    def host(self):
        """Commit the project, and make this its remote."""
        project = self.project
        project.commit()
        project.git("init", "-q", "--bare", "-b", "main", str(self.remote))
        project.git("remote", "add", "origin", f"{self.url}.git")
        project.git("remote", "set-url", "--push", "origin", str(self.remote))
        project.git("push", "-q", "origin", "main")
        return self

    def over_ssh(self):
        """An address to clone. In place of ssh, a script runs git's command on the local remote."""
        script = self.tools / "local-ssh"
        script.write_text(f'#!/bin/sh\nfor last; do :; done\nexec ${{last% *}} "{self.remote}"\n')
        script.chmod(0o755)
        self.env |= {"GIT_SSH_COMMAND": str(script), "GIT_SSH_VARIANT": "ssh"}
        self.project.env |= self.env
        return f"git@{self.kind}.localhost:shop/app.git"

    def git(self, *args):
        return self.project.git("--git-dir", str(self.remote), *args)

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def open(self, branch, base="main", title="By hand", body=""):
        pull = {"branch": branch, "base": base, "title": title, "body": body}
        self.pulls.append(pull | {"is_open": True, "comments": []})
        self.on_open()
        return len(self.pulls)

    def link(self, number):
        return f"{self.url}/{'pull' if self.kind == 'github' else '-/merge_requests'}/{number}"

    def answer(self, method, path, given):
        if self.kind == "gitlab":
            return self._gitlab(method, path.removeprefix("/api/v4/projects/shop/app"), given)
        if path == "/graphql":
            return self._graphql(given["query"], given.get("variables") or {})
        return self._github(method, path.removeprefix("/repos/shop/app/"), given)

    def _from(self, branch):
        return [n for n, pull in enumerate(self.pulls, 1) if pull["branch"] == branch]

    def _has_open(self, branch):
        return any(self.pulls[number - 1]["is_open"] for number in self._from(branch))

    def _tip(self, pull):
        listed = self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{pull['branch']}")
        return listed.strip()

    def _graphql(self, query, variables):
        match re.search(r"(?:query|mutation) (\w+)", query)[1]:
            case "IssueByNumber" if (number := variables["number"]) in self.issues:
                title, body = self.issues[number]
                issue = {"__typename": "Issue", "number": number, "title": title, "body": body}
                issue["url"] = f"{self.url}/issues/{number}"
                found = {"hasIssuesEnabled": True, "issue": issue}
            case "RepositoryInfo":
                found = {"id": "R", "name": "app", "owner": {"login": "shop"}}
                found |= {"viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}
            case "PullRequestList" | "PullRequestForBranch":
                numbers = self._from(variables.get("headBranch") or variables["headRefName"])
                nodes = [self._pull_request(number) for number in numbers]
                found = {"pullRequests": {"totalCount": len(nodes), "nodes": nodes}}
            case "PullRequestByNumber" if 0 < variables["pr_number"] <= len(self.pulls):
                found = {"pullRequest": self._pull_request(variables["pr_number"])}
            case "PullRequestCreate" if self._has_open(variables["input"]["headRefName"]):
                return {"errors": [{"type": "UNPROCESSABLE", "message": "It exists already"}]}
            case "PullRequestCreate":
                keys = ("headRefName", "baseRefName", "title", "body")
                url = self.link(self.open(*(variables["input"][key] for key in keys)))
                return {"data": {"createPullRequest": {"pullRequest": {"id": "P", "url": url}}}}
            case "PullRequest_fields" | "PullRequest_fields2" | "Issue_fields":
                return {"data": {}}
            case other:
                return {"errors": [{"type": "NOT_FOUND", "message": f"Could not resolve {other}"}]}
        return {"data": {"repository": found}}

    def _pull_request(self, number):
        pull = self.pulls[number - 1]
        check = {"__typename": "CheckRun", "name": "tests", "status": "COMPLETED"}
        check["conclusion"] = "FAILURE" if self.failed_log else "SUCCESS"
        check["detailsUrl"] = f"{self.url}/actions/runs/5/job/6"
        rollup = {"statusCheckRollup": {"contexts": {"nodes": [check]}}}
        return {
            "id": "P",
            "number": number,
            "url": self.link(number),
            "title": pull["title"],
            "state": "OPEN" if pull["is_open"] else "CLOSED",
            "baseRefName": pull["base"],
            "headRefName": pull["branch"],
            "headRefOid": self._tip(pull),
            "isCrossRepository": False,
            "statusCheckRollup": {"nodes": [{"commit": rollup}]},
        }

    def _github(self, method, path, given):
        match method, *path.split("/"):
            case "GET", "issues" if given["labels"] == "agent":
                pull = {"number": 44, "pull_request": {"url": self.link(44)}}  # listed as an issue
                return [*({"number": number} for number in self.labelled), pull]
            case "PATCH", "pulls", number:
                self.pulls[int(number) - 1] |= given
                return {}
            case "POST", "issues", number, "comments":
                self.pulls[int(number) - 1]["comments"].append(given["body"])
                return {}
            case "GET", "actions", "jobs", "6", "logs":
                return self.failed_log
            case "GET", "pulls", _, "reviews":
                return []
            case "GET", "pulls", _, "comments":
                place = {"path": "answer", "line": 1}
                return [
                    {"author_association": "MEMBER" if is_team else "NONE", "body": text, **place}
                    for is_team, text in self.remarks
                ]

    def _merge_request(self, number):
        pull = self.pulls[number - 1]
        return {
            "id": number,
            "iid": number,
            "web_url": self.link(number),
            "title": pull["title"],
            "state": "opened" if pull["is_open"] else "closed",
            "source_branch": pull["branch"],
            "source_project_id": 1,
            "target_project_id": 1,
            "sha": self._tip(pull),
            "head_pipeline": {"id": 5},
        }

    def _gitlab(self, method, path, given):
        match method, *path.split("/")[1:]:
            case ("GET",):
                return {"id": 1, "path": "app", "path_with_namespace": "shop/app"}
            case "GET", "issues", number if int(number) in self.issues:
                title, body = self.issues[int(number)]
                issue = {"id": 1, "iid": int(number), "title": title, "description": body}
                return issue | {"web_url": f"{self.url}/-/issues/{number}"}
            case "GET", "merge_requests":
                return list(map(self._merge_request, self._from(given["source_branch"])))
            case "POST", "merge_requests":
                keys = ("source_branch", "target_branch", "title", "description")
                return self._merge_request(self.open(*(given[key] for key in keys)))
            case "GET", "merge_requests", number if 0 < int(number) <= len(self.pulls):
                return self._merge_request(int(number))
            case "PUT", "merge_requests", number:
                self.pulls[int(number) - 1] |= {
                    "title": given["title"],
                    "body": given["description"],
                }
                return {}
            case "POST", "merge_requests", number, "notes":
                self.pulls[int(number) - 1]["comments"].append(given["body"])
                return {}
            case "GET", "merge_requests", _, "notes":
                place = {"resolvable": True, "position": {"new_path": "answer", "new_line": 1}}
                return [
                    {"author": {"id": int(is_team)}, "body": text, **place}
                    for is_team, text in self.remarks
                ]
            case "GET", "members", "all":
                return [{"id": 1, "access_level": 30}] * (given["user_ids"] == "1")
            case "GET", "pipelines", "5", "jobs":
                return [{"id": 6, "name": "tests"}] * bool(self.failed_log)
            case "GET", "jobs", "6", "trace":
                return self.failed_log
