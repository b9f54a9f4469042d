"""The history and the other SQLite databases, and their backups. All SQL is in this package.

Start with `history.History`, which opens the files. The other modules hold the functions that take
an open `History`: `saving` and `backfilled` write, `rows` and `reports` read, `corrections` changes
labels, and `deleting` deletes. `records` holds the values that are passed in and out.
"""
