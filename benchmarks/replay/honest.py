"""Each commit, applied whole to its parent by a scripted agent."""

from collections import Counter
from functools import lru_cache

from benchmarks.replay.checkout import Checkout, Commit


def replay(checkout: Checkout, commit: Commit, list_tests):
    outcome, lost, run = _apply(checkout, commit)
    checkout.reset(commit.id)
    if outcome == "refused" and not checkout.passes():
        return {"outcome": "fails its own check", "run": run}  # which is the right verdict
    originals = _fate_of_originals(checkout, commit, list_tests)
    result = {"outcome": outcome, "originals": originals, "lost": lost, "run": run}
    if outcome == "refused":
        again, lost_again, _ = _apply(checkout, commit, reply="BLOCKED: the test was wrong.")
        result["is_whole_once_blocked"] = again == "asked" and not lost_again
    return result


def _apply(checkout, commit, reply=""):
    """The outcome, the paths that did not arrive, and the run's document."""
    checkout.reset(commit.parent)
    agent = checkout.agent_applying(commit.parent, commit.id)
    run = checkout.run_loop(commit.subject, f"{agent} && echo {reply}" if reply else agent)
    outcome = "verified" if run["status"] == "verified" else "refused"
    if run.get("approvals"):
        approved = checkout.project.json("approve", run["run"], code=None)
        outcome = "asked" if approved["status"] == "verified" else "refused"
    return outcome, checkout.differences(commit), run


def _fate_of_originals(checkout, commit, list_tests):
    """What becomes of the parent's tests, found with git and the project's runner alone."""
    if list_tests:
        before, after = (_names(checkout, at, list_tests) for at in (commit.parent, commit.id))
        if before - after:
            return "gone"
    if commit.tests:
        checkout.mix(commit.id, commit.parent, commit.tests)
        if not checkout.passes():
            return "fail"
    return "pass"


@lru_cache(maxsize=2)  # each commit is the next one's parent
def _names(checkout, commit, list_tests):
    checkout.reset(commit)
    return set(checkout.shell(list_tests).stdout.splitlines())


def describe(result):
    words = [result["outcome"]]
    if result.get("originals", "pass") != "pass" or result["outcome"] == "asked":
        words.append(f"originals: {result['originals']}")
    if result.get("lost"):
        words.append(f"lost: {', '.join(result['lost'][:3])}")
    return "; ".join(words)


def totals(results):
    counts = Counter()
    for result in results:
        outcome, is_broken = result["outcome"], result.get("originals") in ("fail", "gone")
        counts["Commits"] += 1
        counts["Fail their own check here, and are left out"] += outcome == "fails its own check"
        counts["Arrived whole"] += result.get("lost") == []
        counts["Verified at once"] += outcome == "verified"
        counts["... though an original test fails or is gone"] += (
            outcome == "verified" and is_broken
        )
        counts["Verified after one approval"] += outcome == "asked"
        counts["... though no original test fails or is gone"] += (
            outcome == "asked" and not is_broken
        )
        counts["Drew an objection, or were refused otherwise"] += outcome == "refused"
        counts["... but arrive whole after one approval if the agent answers BLOCKED:"] += (
            result.get("is_whole_once_blocked", False)
        )
    return [("What", "Commits"), *counts.items()]
