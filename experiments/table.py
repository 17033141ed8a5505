#!/usr/bin/env python3
"""Print one Markdown table from queries of hpf's views: table.py DATABASE SQL [DATABASE SQL]...

A query's first column labels its rows, and rows with the same label are joined. The other columns
keep their names, but one named `cell` goes under the heading that `heading` gives it.
"""

import sqlite3
import statistics
import sys
from contextlib import closing

from commands import figure, print_table


class Median(list[float]):
    step = list.append

    def finalize(self) -> float:
        return statistics.median(self)


def main(words: list[str]) -> None:
    rows: dict[str, dict[str, object]] = {}
    for database, sql in zip(words[::2], words[1::2], strict=True):
        with closing(sqlite3.connect(database)) as db:
            db.row_factory = sqlite3.Row
            db.create_aggregate("median", 1, Median)  # type: ignore[arg-type]
            for found in db.execute(sql):
                cells = dict(found)
                if "cell" in cells:
                    cells[str(cells.pop("heading"))] = cells.pop("cell")
                rows.setdefault(found[0], {}).update(cells)
    heading = list(dict.fromkeys(name for row in rows.values() for name in row))
    values = [[row.get(name, "") for name in heading] for row in rows.values()]
    print_table(
        heading, [[figure(x) if isinstance(x, float) else x for x in row] for row in values]
    )


if __name__ == "__main__":
    main(sys.argv[1:])
