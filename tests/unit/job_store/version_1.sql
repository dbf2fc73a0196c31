-- A job store of format version 1. Every later release must read it, so never change this file.
CREATE TABLE jobs (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  job_key TEXT NOT NULL,
  finished INTEGER NOT NULL,
  run INTEGER NOT NULL,
  recoveries INTEGER NOT NULL,
  verdict INTEGER NOT NULL,
  status BLOB NOT NULL,
  plan BLOB NOT NULL,
  settle BLOB NOT NULL
);
CREATE INDEX jobs_by_key ON jobs (job_key);
CREATE INDEX jobs_by_finished ON jobs (finished);
INSERT INTO jobs VALUES (1, 'done', 'nightly', 1, 1, 0, 4,
  X'0a04646f6e651004420573616c65734a076e696768746c7959000000000000f03f', X'', X'');
INSERT INTO jobs VALUES (2, 'committing', '', 0, 2, 1, 0,
  X'0a0a636f6d6d697474696e671003420573616c6573',
  X'0a23120573616c65732a1a0a036f75741a130a02696e120d2f646174612f6f75742e637376',
  X'0801120b0a036f7574120470617274');
PRAGMA user_version = 1;
