-- AUTOINCREMENT: no revision is used twice, even after a delete.
CREATE TABLE records (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (kind, key)
) STRICT;

CREATE TABLE queue (
    place INTEGER PRIMARY KEY AUTOINCREMENT,
    attempt TEXT NOT NULL UNIQUE,
    body BLOB NOT NULL
) STRICT;

CREATE TABLE blobs (
    name TEXT PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;
