-- Vector search in SQLite:
--
--   sqlite3 -cmd '.load build/lib/gpuann_sqlite' < examples/sqlite.sql

-- `topic` is metadata, which searches can filter by. `title` is only stored.
CREATE VIRTUAL TABLE docs USING gpuann(
  embedding float[3] distance_metric=cosine,
  topic text,
  +title text
);
INSERT INTO docs(rowid, embedding, topic, title) VALUES
  (1, '[0.9, 0.2, 0.0]', 'food', 'Sourdough'),
  (2, '[1.0, 0.0, 0.1]', 'food', 'Focaccia'),
  (3, '[0.5, 0.8, 0.1]', 'science', 'Yeast genetics'),
  (4, '[0.0, 0.3, 0.9]', 'science', 'Black holes');

-- The two nearest articles.
SELECT title, round(distance, 3) FROM docs
WHERE embedding MATCH '[1, 0.2, 0]' ORDER BY distance LIMIT 2;

-- The nearest of one topic.
SELECT title, round(distance, 3) FROM docs
WHERE embedding MATCH '[1, 0.2, 0]' AND topic = 'science' ORDER BY distance LIMIT 1;

-- Many queries in one batch.
SELECT query, rowid FROM gpuann_search('docs', '[[1, 0, 0.1], [0, 0, 1]]', 1);

SELECT gpuann_info('docs') ->> 'device';
