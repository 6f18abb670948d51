-- Vector search in SQLite:
--
--   sqlite3 -cmd '.load build/lib/gpuann_sqlite' < examples/sqlite.sql

CREATE TABLE articles(id INTEGER PRIMARY KEY, title TEXT, topic TEXT);
INSERT INTO articles VALUES (1, 'Sourdough', 'food'), (2, 'Focaccia', 'food'),
  (3, 'Yeast genetics', 'science'), (4, 'Black holes', 'science');

CREATE VIRTUAL TABLE docs USING gpuann(embedding float[3] distance_metric=cosine);
INSERT INTO docs(rowid, embedding) VALUES (1, '[0.9, 0.2, 0.0]'), (2, '[1.0, 0.0, 0.1]'),
  (3, '[0.5, 0.8, 0.1]'), (4, '[0.0, 0.3, 0.9]');

-- The two nearest articles.
SELECT title, round(distance, 3) FROM docs JOIN articles ON id = docs.rowid
WHERE embedding MATCH '[1, 0.2, 0]' AND k = 2 ORDER BY distance;

-- The nearest of one topic.
SELECT rowid, round(distance, 3) FROM docs
WHERE embedding MATCH '[1, 0.2, 0]' AND k = 1
  AND rowid IN (SELECT id FROM articles WHERE topic = 'science');

-- Many queries in one batch.
SELECT query, rowid FROM gpuann_search('docs', '[[1, 0, 0.1], [0, 0, 1]]', 1);

SELECT gpuann_info('docs') ->> 'device';
