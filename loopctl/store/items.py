"""The items that schedules' `for_each` commands have found. A row stands for one run of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from loopctl.store.schedules import Item, Schedules, columns_of

MAX_IDS_LOOKED_UP = 10_000  # for more, it is faster to read all that were seen
Fields = dict[str, Any]
_ITEM = columns_of(Item)


class Items:
    def __init__(self, table: Schedules, schedule: str) -> None:
        self._table, self._store, self._schedule = table, table.store, schedule

    def unseen(self, ids: Sequence[str]) -> list[str]:
        sql, values = "SELECT id FROM items WHERE schedule = ?", [self._schedule]
        if len(ids) <= MAX_IDS_LOOKED_UP:
            sql, values = f"{sql} AND id IN ({','.join('?' * len(ids))})", [*values, *ids]
        seen = {id for (id,) in self._store.execute(sql, values)} if ids else ()
        return [id for id in ids if id not in seen]

    def add(self, items: Sequence[Item], fields: Mapping[str, Fields]) -> None:
        """Store items with their fields, by id. A row that is there already stands."""
        names = [*Item.__struct_fields__, "fields"]
        self._store.execute_many(
            f"INSERT INTO items ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}) "
            "ON CONFLICT DO NOTHING",
            [(*msgspec.structs.astuple(x), self._table.sealed(fields[x.id])) for x in items],
        )

    def retry_missed(self, fields: Mapping[str, Fields]) -> None:
        """Put the items whose run could not be made back in line, with their current fields."""
        sql = "UPDATE items SET outcome = 'waiting' WHERE schedule = ? AND outcome = 'missed'"
        missed = self._store.execute(f"{sql} RETURNING id, attempt", [self._schedule])
        self._store.execute_many(
            "UPDATE items SET fields = ? WHERE schedule = ? AND id = ? AND attempt = ?",
            [
                (self._table.sealed(fields[id]), self._schedule, id, attempt)
                for id, attempt in missed
                if id in fields
            ],
        )

    def fields(self, item: Item) -> Fields:
        where, values = item.row()
        [(stored,)] = self._store.execute(f"SELECT fields FROM items WHERE {where}", values)
        return msgspec.json.decode(self._table.unsealed(stored), type=Fields)

    def drop_used_fields(self) -> None:
        sql = "UPDATE items SET fields = '{}' WHERE schedule = ? AND outcome <> 'waiting'"
        self._store.execute(sql, [self._schedule])

    def next(self) -> Item | None:
        """The item that has waited longest. Those that failed to start before come last."""
        found = self._select("outcome = 'waiting' ORDER BY why, slot, position LIMIT 1", [])
        return next(iter(found), None)

    def latest(self, id: str) -> Item | None:
        return next(iter(self._select("id = ? ORDER BY attempt DESC LIMIT 1", [id])), None)

    def history(self, limit: int | None = None) -> list[Item]:
        """The latest rows, oldest first."""
        order = "ORDER BY slot DESC, position DESC LIMIT ?"
        return self._select(f"1 = 1 {order}", [limit or 2**62])[::-1]

    def count_waiting(self) -> int:
        sql = "SELECT count(*) FROM items WHERE schedule = ? AND outcome = 'waiting'"
        return int(self._store.execute(sql, [self._schedule])[0][0])

    def _select(self, rest: str, values: Sequence[object]) -> list[Item]:
        sql = f"SELECT {_ITEM} FROM items WHERE schedule = ? AND {rest}"
        return [Item(*row) for row in self._store.execute(sql, [self._schedule, *values])]
