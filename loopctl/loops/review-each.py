from loopctl import Graph, graph


@graph(id="review-each")
def review_each(g: Graph, pattern: str = "*.py", focus: str = "bugs", limit: int = 4) -> str:
    """Review files side by side, then merge the reviews into one report"""
    files = g.sh("list", ["git", "ls-files", "-z", "--", pattern], idempotent=True).stdout
    if not files:
        raise ValueError(f"git tracks no file that matches {pattern}")

    def review(g: Graph, path: str) -> str:
        task = f"Review {path} for {focus}. Give each finding with its line, or say there is none."
        return f"## {path}\n{g.agent('read', task, tools=['read']).text}"

    reviews = g.map("review", files.split("\0")[:-1], review, limit=limit)
    task = "Merge these reviews into one report, the worst findings first, each with its place."
    return g.agent("merge", "\n\n".join([task, *reviews]), tools=[]).text
