-- Times are microseconds since 1970, UTC. Priorities are 0 (low) to 2 (high).

CREATE TABLE console (identity TEXT NOT NULL) STRICT;
INSERT INTO console VALUES (lower(hex(randomblob(4))));

CREATE TABLE agents (name TEXT PRIMARY KEY, is_online INTEGER NOT NULL, since INTEGER NOT NULL) STRICT;

CREATE TABLE detectors (
    id INTEGER PRIMARY KEY,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    report TEXT,                            -- The latest state, in JSON
    is_retired INTEGER NOT NULL DEFAULT 0,  -- Its retained state was deleted
    UNIQUE (agent, name)
) STRICT;

CREATE TABLE states (
    id INTEGER PRIMARY KEY,
    detector INTEGER NOT NULL REFERENCES detectors,
    received INTEGER NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL
) STRICT;
CREATE INDEX states_by_detector ON states (detector);

-- Alarms and advisories. Their words are in `texts`, so that filters scan narrow rows.
CREATE TABLE alarms (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    detector INTEGER NOT NULL REFERENCES detectors,
    name TEXT NOT NULL,                     -- The `id` of its events
    is_advisory INTEGER NOT NULL,
    onset INTEGER NOT NULL,
    signal TEXT NOT NULL,                   -- The first suspect of its latest event
    priority INTEGER NOT NULL,              -- The highest that it has had
    received INTEGER NOT NULL,              -- When it last changed
    sequence INTEGER NOT NULL DEFAULT -1,   -- Of the latest event; -1 if only a state has told of it
    ended INTEGER,                          -- NULL while it is open
    is_cleared INTEGER NOT NULL DEFAULT 0,  -- An event ended it, and not only a state that lacked it
    is_standing INTEGER NOT NULL DEFAULT 0,
    is_accepted INTEGER NOT NULL DEFAULT 0,
    acknowledged_by TEXT,
    UNIQUE (detector, name)
) STRICT;
CREATE INDEX alarms_open ON alarms (detector) WHERE ended IS NULL;
CREATE INDEX alarms_ended ON alarms (received) WHERE ended IS NOT NULL;
CREATE INDEX alarms_by_onset ON alarms (detector, is_advisory, onset, signal);

-- One row for each alarm, with its id as the rowid: its reason, and what else it can be found by.
CREATE VIRTUAL TABLE texts USING fts5 (reason, words);
CREATE TRIGGER forget_texts AFTER DELETE ON alarms BEGIN DELETE FROM texts WHERE rowid = old.id; END;

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    alarm INTEGER NOT NULL REFERENCES alarms ON DELETE CASCADE,
    sequence INTEGER NOT NULL,
    priority INTEGER NOT NULL,              -- The alarm's highest so far
    json TEXT NOT NULL,
    UNIQUE (alarm, sequence)
) STRICT;

-- What operators have done. The last four columns are for commands.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    detector INTEGER NOT NULL REFERENCES detectors,
    alarm INTEGER REFERENCES alarms ON DELETE CASCADE,
    time INTEGER NOT NULL,
    operator TEXT NOT NULL,
    what TEXT NOT NULL,
    comment TEXT NOT NULL,
    command TEXT UNIQUE,
    expires INTEGER,
    obeyed INTEGER,
    answer TEXT
) STRICT;
CREATE INDEX actions_by_detector ON actions (detector);
CREATE INDEX actions_by_alarm ON actions (alarm);

-- The last event that each destination has had. A URL may hold a secret, so only its SHA-256 is kept.
CREATE TABLE cursors (destination BLOB PRIMARY KEY, event INTEGER NOT NULL) STRICT;
