-- Many features on little data, so that the samples spread over as much code as they can.
PRAGMA foreign_keys = ON;
CREATE TABLE shop(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE COLLATE NOCASE, details);
CREATE TABLE sale(
  id INTEGER PRIMARY KEY,
  shop INTEGER NOT NULL REFERENCES shop ON DELETE CASCADE,
  price REAL CHECK (price >= 0),
  day TEXT,
  tax AS (round(price * 0.2, 2)));
CREATE TABLE tally(name TEXT PRIMARY KEY, n INTEGER DEFAULT 1) WITHOUT ROWID, STRICT;
CREATE INDEX by_shop ON sale(shop, day DESC);
CREATE INDEX dear ON sale(price * 2) WHERE price > 50;
CREATE VIEW takings AS
  SELECT name, sum(price) AS total FROM shop LEFT JOIN sale ON sale.shop = shop.id GROUP BY name;
CREATE TRIGGER count_sale AFTER INSERT ON sale BEGIN
  INSERT INTO tally(name) VALUES (strftime('%Y-%m', new.day)) ON CONFLICT DO UPDATE SET n = n + 1;
END;
CREATE VIRTUAL TABLE note USING fts5(body, tokenize = porter);
CREATE VIRTUAL TABLE area USING rtree(id, west, east, south, north);

BEGIN;
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 12)
INSERT INTO shop(name, details)
  SELECT printf('shop %d %s', i, hex(randomblob(3))),
         json_object('floor', abs(random() % 5), 'tags', json_array('a', i, NULL)) FROM n;
INSERT INTO sale(shop, price, day)
  SELECT a.id, abs(random() % 10000) / 100.0, date('2020-01-01', abs(random() % 900) || ' days')
  FROM shop a, shop b WHERE b.id <= 4;
INSERT INTO note SELECT name || ' is selling things ' || details FROM shop;
INSERT INTO area SELECT id, id, id + price, shop, shop + tax FROM sale;
COMMIT;
ANALYZE;

SELECT * FROM takings WHERE total > (SELECT avg(price) FROM sale) ORDER BY total DESC LIMIT 5;
SELECT rank() OVER w, lag(price) OVER w, sum(price) OVER (w ROWS 2 PRECEDING)
  FROM sale WINDOW w AS (PARTITION BY shop ORDER BY day);
SELECT name FROM shop WHERE name LIKE '%1%' OR name GLOB '*[A-F]' OR id IN (SELECT shop FROM sale)
  EXCEPT SELECT upper(name) FROM shop UNION SELECT trim(name) FROM tally ORDER BY 1;
SELECT key, json_group_array(value), json_patch(details, '{"open": true}'), details ->> 'floor'
  FROM shop, json_tree(details) GROUP BY key HAVING count(DISTINCT value) > 1;
SELECT snippet(note, 0, '[', ']', '...', 4) FROM note WHERE note MATCH 'sell NOT shut' ORDER BY rank;
SELECT count(*), group_concat(id), max(east) FROM area WHERE west BETWEEN 5 AND 30 AND north > 8;
SELECT CASE WHEN price > 50 THEN quote(day) ELSE CAST(price AS TEXT) END, julianday(day),
       replace(substr(day, 3), '-', '/'), coalesce(nullif(instr(day, '7'), 0), length(day))
  FROM sale FULL JOIN tally ON name = substr(day, 1, 7)
  WHERE EXISTS (SELECT 1 FROM shop WHERE shop.id = sale.shop);

SAVEPOINT trial;
UPDATE sale SET price = price + total / 100 FROM takings WHERE id % 7 = 0 RETURNING id;
DELETE FROM shop WHERE id % 3 = 0;
ROLLBACK TO trial;
RELEASE trial;
ALTER TABLE sale ADD COLUMN clerk TEXT DEFAULT 'none';
ALTER TABLE shop RENAME COLUMN details TO facts;
DROP INDEX dear;
REINDEX;
PRAGMA integrity_check;
VACUUM;
