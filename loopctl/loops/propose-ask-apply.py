import hashlib
import os
import subprocess

from pydantic import BaseModel

from loopctl import Graph, graph

# As if outside a repository, so that git skips no path and corrects no whitespace.
APPLY = ["git", f"--git-dir={os.devnull}", "apply", "--recount", "--whitespace=nowarn"]


class Proposal(BaseModel):
    summary: str
    diff: str


@graph(id="propose-ask-apply")
def propose_ask_apply(g: Graph, change: str, check: str) -> str:
    """Propose a diff, ask, apply exactly that diff, and run a check"""
    before = g.step("before", stamp, idempotent=True)
    task = f"Change no file. Propose this change as a unified diff, with a/ and b/ paths:\n{change}"
    proposal: Proposal = g.agent("propose", task, schema=Proposal, tools=["read"]).data
    if g.step("after", stamp, idempotent=True) != before:  # a command agent ignores `tools`
        raise RuntimeError("files changed before any approval: see `loopctl diff` and `undo`")

    diff = proposal.diff.removesuffix("\n") + "\n"
    g.sh("fits", [*APPLY, "--check"], stdin=diff, idempotent=True)
    files = g.step("files", touched_by, diff, idempotent=True)
    g.approve("ask", f"{proposal.summary}\n\n{diff}", files=files)
    g.sh("apply", APPLY, stdin=diff, undo=lambda _: run(*APPLY, "--reverse", stdin=diff))
    if not (verdict := g.check("check", check)):
        raise RuntimeError(f"the check failed, so the diff is taken back:\n{verdict.digest}")
    return proposal.summary


def run(*command: str, stdin: str = "") -> str:
    return os.fsdecode(subprocess.check_output(command, input=stdin.encode()))


def stamp() -> str:
    """A digest that changes when any file that git does not ignore is written, added or removed."""
    names = run("git", "ls-files", "-zco", "--exclude-standard").split("\0")
    times = [(name, os.lstat(name).st_ctime_ns) for name in names if os.path.lexists(name)]
    return hashlib.sha256(repr(sorted(times)).encode()).hexdigest()


def touched_by(diff: str) -> list[str]:
    """The paths in a diff. It is also read in reverse, to get the old name of a renamed file."""
    rows = "".join(run(*APPLY, "--numstat", "-z", *way, stdin=diff) for way in ([], ["--reverse"]))
    return sorted({row.split("\t", 2)[2] for row in rows.split("\0")[:-1]})
