-- Times are microseconds since 1970.

DROP TABLE IF EXISTS listing;
DROP TABLE IF EXISTS attempts;
DROP TABLE IF EXISTS details;
DROP TABLE IF EXISTS events;
DROP TABLE IF EXISTS traffic;
DROP TABLE IF EXISTS audit_logs;
DROP TABLE IF EXISTS audit;

CREATE TABLE listing (
    -- Tells this index from one that is built later, whose events have other keys.
    generation TEXT NOT NULL,
    -- When the folder of attempts had last changed, as of the last listing.
    changed TEXT,
    -- How many attempts that found, and a sum of those in each bucket.
    attempts INTEGER NOT NULL,
    sums TEXT NOT NULL
);
INSERT INTO listing VALUES (lower(hex(randomblob(6))), NULL, 0, '{}');

CREATE TABLE attempts (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- Of its folder, once that has been listed.
    inode INTEGER,
    -- Its log may still grow.
    watched INTEGER NOT NULL DEFAULT 1,
    -- Of its log, as it was last read.
    stamp INTEGER,
    damage TEXT,
    started INTEGER,
    repo_id TEXT,
    repo TEXT,
    session TEXT,
    outcome TEXT,
    denials INTEGER,
    has_policy INTEGER,
    -- What a search for text looks through, in lowercase.
    words TEXT
);
CREATE INDEX attempts_by_bucket ON attempts (substr(id, -2));
CREATE INDEX attempts_watched ON attempts (id) WHERE watched;
CREATE INDEX attempts_damaged ON attempts (id) WHERE damage IS NOT NULL;
CREATE INDEX attempts_by_repo ON attempts (repo_id, id, repo, started);
CREATE INDEX attempts_by_name ON attempts (repo);
CREATE INDEX attempts_by_time ON attempts (started, outcome, denials);

-- Apart from the attempts, so that a search has less to read.
CREATE TABLE details (key INTEGER PRIMARY KEY, summary TEXT NOT NULL, progress TEXT NOT NULL);

-- A row points at a line of a log. Keys only ever rise, which is what a follower relies on.
CREATE TABLE events (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    attempt INTEGER NOT NULL,
    time INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,
    -- The first eight bytes of the line's SHA-256.
    hash INTEGER NOT NULL,
    -- The rest is set for the network's events only.
    host TEXT,
    phase TEXT,
    denied INTEGER,
    -- False for the bytes and the end of a connection.
    decides INTEGER,
    connections INTEGER,
    denials INTEGER,
    bytes_up INTEGER,
    bytes_down INTEGER,
    -- 1 where a connection opens, and -1 where it ends.
    opened INTEGER
);
CREATE INDEX events_by_attempt ON events (attempt);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_host ON events (host, time) WHERE host IS NOT NULL;
CREATE INDEX events_denied ON events (time) WHERE denied = 1;

-- The network's events, added up.
CREATE TABLE traffic (
    host TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    phase TEXT NOT NULL,
    denied INTEGER NOT NULL,
    connections INTEGER NOT NULL,
    denials INTEGER NOT NULL,
    bytes_up INTEGER NOT NULL,
    bytes_down INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    opened INTEGER NOT NULL,
    PRIMARY KEY (host, attempt, phase, denied)
) WITHOUT ROWID;
CREATE INDEX traffic_by_attempt ON traffic (attempt);
CREATE INDEX traffic_by_first ON traffic (host, denied, first);

CREATE TABLE audit_logs (
    key INTEGER PRIMARY KEY,
    -- The file, from the state directory.
    path TEXT NOT NULL UNIQUE,
    stamp INTEGER,
    -- How far it has been read, and the SHA-256 of that much.
    position TEXT,
    digest BLOB,
    fault TEXT
);

CREATE TABLE audit (
    key INTEGER PRIMARY KEY,
    log INTEGER NOT NULL,
    time INTEGER NOT NULL,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,
    -- The attempt whose evidence it removed.
    removed TEXT,
    is_alarm INTEGER NOT NULL,
    repo_id TEXT,
    words TEXT NOT NULL
);
CREATE INDEX audit_by_time ON audit (time);
CREATE INDEX audit_removals ON audit (removed) WHERE removed IS NOT NULL;
CREATE INDEX audit_alarms ON audit (log) WHERE is_alarm;
