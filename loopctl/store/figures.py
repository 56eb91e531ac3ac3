"""Totals over the summary table, so that figures never need every journal."""

from typing import NamedTuple

from loopctl.store.base import Store, Summary


class Total(NamedTuple):
    """The sums over the runs of one version that ended in the same way."""

    loop: str
    version: str
    status: str
    reason: str | None
    runs: int
    roundless: int  # those that finished no round
    rounds: int
    tokens: int
    usd: float
    seconds: float
    roundless_seconds: float
    first: float
    last: float

    @classmethod
    def of(cls, row: Summary) -> "Total":
        roundless = int(not row.rounds)
        return cls(
            row.loop, row.version, row.status, row.reason, 1, roundless, row.rounds, row.tokens,
            row.usd, row.seconds, row.seconds * roundless, row.created, row.created,
        )  # fmt: skip


def totals(store: Store, loop: str | None = None) -> list[Total]:
    sql = f"""
        SELECT loop, version, status, reason, count(*),
            sum(CASE WHEN rounds = 0 THEN 1 ELSE 0 END), sum(rounds),
            CAST(sum(tokens) AS BIGINT), sum(usd), sum(seconds),
            sum(CASE WHEN rounds = 0 THEN seconds ELSE 0 END), min(created), max(created)
        FROM runs {"" if loop is None else "WHERE loop = ?"}
        GROUP BY version, loop, status, reason"""
    return [Total(*row) for row in store.execute(sql, [] if loop is None else [loop])]


class Spending(NamedTuple):
    loop: str
    status: str
    runs: int
    tokens: int
    usd: float


def spending_between(store: Store, since: float, before: float) -> list[Spending]:
    """The sums over the runs that began between two times."""
    # `|| ''` makes SQLite use the index by time, and not the one by loop.
    sql = """
        SELECT loop || '', status, count(*), CAST(sum(tokens) AS BIGINT), sum(usd)
        FROM runs WHERE created >= ? AND created < ? GROUP BY 1, 2"""
    return [Spending(*row) for row in store.execute(sql, [since, before])]


def loop_names(store: Store, prefix: str, limit: int) -> list[str]:
    """The names of loops that have run. It makes one index lookup for each name."""
    names: list[str] = []
    sql, after = "SELECT min(loop) FROM runs WHERE loop >= ?", prefix
    while len(names) < limit:
        [(after,)] = store.execute(sql, [after])
        if after is None or not after.startswith(prefix):
            break
        names.append(after)
        sql = "SELECT min(loop) FROM runs WHERE loop > ?"
    return names
