-- The public views. They must work in a stock sqlite3 3.40. mod.rs fills in the text in braces.
-- The text of each view is stored in the file, apart from comments and indents.
--
-- Joins state each relation in both directions (a function's range of instance ids and an instance's
-- function; a body's ranges of entry addresses and an instance's body), so that the planner has an
-- index whichever end a query starts from. A `+` before the column that has no index keeps it from
-- building one. `likelihood` tells it that such a range is short; without that, it starts a join of two
-- views with a scan. The end of this file says more about those numbers.
--
-- A column that needs one more table is a subquery, which costs nothing unless it is asked for. A UNION
-- can compute all of its columns regardless, so those are added around it.
--
-- A computed number is CAST, which gives its column a type. Only then can SQLite build an index on it for a
-- join, and only then does it compare with text in the same way in the view's shadow (`sqlite/read/shadows`).

CREATE VIEW functions AS
SELECT b.id, d.name, d.scope, coalesce(b.symbol, d.name) AS symbol,
  b.address, printf('0x%x', b.address) AS address_hex, b.size,
  (SELECT path FROM _files WHERE id = d.file) AS file, nullif(d.line, 0) AS line,
  coalesce((SELECT spelling FROM _types WHERE id = d.returns), 'void') AS return_type, d.external,
  b.role = {continuation} AS continuation, {refusal of b} AS refusal,
  (SELECT name FROM _objects WHERE id = d.object) AS module, b.frame_size
FROM _declarations d
JOIN _bodies b ON {b is a body of d};

CREATE VIEW inline_instances AS
SELECT i.id, d.name, d.scope, i.address, printf('0x%x', i.address) AS address_hex,
  CAST({view of i} AS INT) AS view,
  b.id AS function_id, b.host_name AS function, up.id AS parent_id,
  (SELECT path FROM _files WHERE id = i.call_file) AS call_file, CAST(nullif(i.call_line, 0) AS INT) AS call_line,
  (SELECT path FROM _files WHERE id = d.file) AS file, CAST(nullif(d.line, 0) AS INT) AS line,
  CAST({role of i} = {continuation} AS INT) AS continuation, {refusal of i} AS refusal,
  (SELECT name FROM _objects WHERE id = d.object) AS module
FROM _declarations d
JOIN _instances i ON +i.declaration = d.id
  AND likelihood(i.id BETWEEN d.first_instance + d.bodies AND d.first_instance + d.bodies + d.inlines - 1, 0.005)
JOIN _bodies b ON {b holds i}
JOIN _instances up ON up.id = coalesce(i.parent, i.body) AND +up.body = b.id;

-- Bodies and inlined copies alike.
CREATE VIEW _scopes AS
SELECT i.id, i.address, i.contents, d.id AS declaration, d.name, d.first_traits, d.traits, d.width, d.variables, b.id AS function_id,
  {shape of i}
FROM _declarations d
JOIN _instances i ON {i is an instance of d}
JOIN _bodies b ON {b holds i};

CREATE VIEW ranges AS
SELECT i.id AS scope_id, i.name, i.function_id, i.address,
  CAST(i.base + j.key AS INT) AS low_pc, CAST(i.base + j.key + j.value AS INT) AS high_pc,
  printf('0x%x', i.base + j.key) AS low_hex, printf('0x%x', i.base + j.key + j.value) AS high_hex
FROM _scopes i, json_each({ranges of i}) j;

CREATE VIEW _locals AS
SELECT v.name, iif(v.parameter, 'parameter', 'local') AS kind, v.type_id, d.name AS function, b.id AS function_id,
  i.id AS scope_id, j.key AS position, i.address, d.file, {line of variable j} AS line, d.object
FROM _declarations d, json_each({variables of d}) j
JOIN _variable_traits v ON v.id = {row of variable j}
  AND likelihood(d.id BETWEEN v.declaration AND v.declaration + v.span, 0.005)
JOIN _instances i ON {i is an instance of d}
JOIN _bodies b ON {b holds i};

-- SQLite computes a UNION whole before it joins it to anything, so this half has a view of its own.
CREATE VIEW locals AS
SELECT {columns of variable u} FROM _locals u;

CREATE VIEW variables AS
SELECT {columns of variable u}
FROM (
  SELECT * FROM _locals
  UNION ALL
  SELECT name, iif(external, 'global', 'static'), type_id, CAST(NULL AS TEXT), CAST(NULL AS INT),
    CAST(NULL AS INT), CAST(NULL AS INT), address, file, line + 0, object
  FROM _globals WHERE defined) u;

CREATE VIEW variable_locations AS
SELECT v.name, i.name AS function, i.function_id, i.id AS scope_id,
  CAST({position of location j} AS INT) AS position, i.address,
  CAST({start of location j} AS INT) AS low_pc, CAST({start of location j} + {length of location j} AS INT) AS high_pc,
  printf('0x%x', {start of location j}) AS low_hex,
  CAST({start view of location j} AS INT) AS low_view, CAST({end view of location j} AS INT) AS high_view,
  (SELECT text FROM _locations WHERE id = {id of location j}) AS location
FROM _scopes i, json_each({locations of i}) j
JOIN _variable_traits v
  ON v.id = {row of the variable of location j}
  AND likelihood(i.declaration BETWEEN v.declaration AND v.declaration + v.span, 0.005);

CREATE VIEW pubnames AS
SELECT name, kind, address, iif(address ISNULL, NULL, printf('0x%x', address)) AS address_hex,
  (SELECT path FROM _files WHERE id = u.file) AS file, CAST(nullif(line, 0) AS INT) AS line,
  (SELECT name FROM _objects WHERE id = u.object) AS module
FROM (
  SELECT d.name, 'function' AS kind, b.address, d.file, d.line, d.object
  FROM _declarations d
  JOIN _bodies b ON {b is a body of d}
  WHERE d.external AND b.role <> {continuation} AND instr(coalesce(b.symbol, d.name), '.') = 0
  UNION ALL
  SELECT name, 'variable', address, file, line, object FROM _globals WHERE defined AND external) u;

CREATE VIEW symbols AS
SELECT s.name, s.version, {symbol kind} AS kind,
  s.address, iif(address ISNULL, NULL, printf('0x%x', address)) AS address_hex, s.size, s.external,
  (SELECT name FROM _objects WHERE id = s.object) AS module
FROM _symbols s;

CREATE VIEW types AS
SELECT t.id, t.name, {type kind} AS kind, t.spelling AS type, t.size, t.target AS target_id, t.count,
  t.signed, t.declared, (SELECT path FROM _files WHERE id = t.file) AS file, t.line,
  coalesce(t.unqualified, t.spelling) AS unqualified_type
FROM _types t;

CREATE VIEW members AS
SELECT m.name, t.name AS parent, m.owner AS parent_id, m.position, (SELECT spelling FROM _types WHERE id = m.type_id) AS type, m.type_id,
  m.bit_offset / 8 AS offset, m.size, m.bit_offset, m.bit_size
FROM _types t
JOIN _members m ON m.owner = t.id;

-- SQLite computes a recursive view whole, whatever a query asks of it. So the recursion is a subquery for one
-- type. It finds only the structs and unions in the type, since a plain join gives their members much faster,
-- and hands them over as a JSON object: the key is an offset in bits, a space and the start of the members'
-- paths, and the value is the id of the struct. A struct that has only a typedef goes by that name. Where a
-- name has several definitions, a member's size can still tell which it has. The limits stop at a struct that
-- damaged debuginfo says to hold itself.
CREATE VIEW fields AS
SELECT t.name AS parent, t.id AS parent_id, substr(j.key, instr(j.key, ' ') + 1) || m.name AS path, m.name,
  (SELECT spelling FROM _types WHERE id = m.type_id) AS type, m.type_id,
  CAST((CAST(j.key AS INT) + m.bit_offset) / 8 AS INT) AS offset, m.size,
  CAST(CAST(j.key AS INT) + m.bit_offset AS INT) AS bit_offset, m.bit_size
FROM _types t CROSS JOIN json_each((
  WITH RECURSIVE f(prefix, bits, record, depth) AS (
    SELECT '', 0, t.record, 1
    UNION ALL
    SELECT f.prefix || coalesce(m.name || '.', ''), f.bits + m.bit_offset,
      iif(r.declared,
        (SELECT iif(count(*) = 1, min(id), NULL) FROM _types WHERE name = r.name AND kind = r.kind AND size = m.size), r.id),
      f.depth + 1
    FROM f CROSS JOIN _members m ON m.owner = f.record
    CROSS JOIN _types a ON a.id = m.type_id CROSS JOIN _types r ON r.id = a.record
    WHERE f.depth < 64 AND m.bit_offset NOT NULL
    ORDER BY 4 DESC LIMIT 200000)
  SELECT json_group_object(bits || ' ' || prefix, record) FROM f)) j
CROSS JOIN _members m ON m.owner = j.value AND +m.name NOT NULL AND m.bit_offset NOT NULL
WHERE t.name NOT NULL AND t.record NOT NULL
  AND (t.kind <> {typedef} OR (SELECT name ISNULL FROM _types WHERE id = t.record));

CREATE VIEW enumerators AS
SELECT e.name, e.value, t.name AS parent, e.owner AS parent_id, e.position
FROM _types t
JOIN _enumerators e ON e.owner = t.id;

-- `a` only passes the computed address through, to make it a column. SQLite then copies a query's
-- `address = X` into the two comparisons with the page, and reads that page's blocks alone. It does
-- so only where the column is one whole side of the comparison.
--
-- `q` only shows the planner that each row costs something. It takes `json_each` to be free, and would
-- otherwise unpack every block again for each row of the other side of a join.
CREATE VIEW lines AS
SELECT a.value AS address, printf('0x%x', a.value) AS address_hex, CAST({size of row j} AS INT) AS size,
  f.path AS file, CAST({line of row j} AS INT) AS line,
  CAST({row j is a statement} AS INT) AS is_stmt, CAST({view of row j} AS INT) AS view, p.page
FROM _line_pages p
JOIN _line_blocks b ON b.page = p.page
  AND likelihood(b.id >= p.first_block, 0.01) AND likelihood(b.id < p.first_block + p.blocks, 0.01)
JOIN _files f ON f.id = b.file, json_each({rows of b}) j, json_each({address of row j}) a
JOIN _line_pages q ON q.page = a.value & ~{last offset in a page}
WHERE a.value >= p.page AND a.value <= p.page + {last offset in a page};

-- `c` is the caller's node and `t` the callee's, which names the run of nodes that has its callers. With a
-- lower likelihood a scan would start from the callees, and read each caller many times.
CREATE VIEW calls AS
SELECT c.name AS caller, t.name AS callee, CAST({address of call j} AS INT) AS address,
  printf('0x%x', {address of call j}) AS address_hex,
  (SELECT path FROM _files WHERE id = {file of call j}) AS file, CAST(nullif({line of call j}, 0) AS INT) AS line,
  CAST({call j is a tail call} AS INT) AS tail, (SELECT name FROM _objects WHERE id = c.object) AS module,
  t.address AS callee_address, iif(t.address ISNULL, NULL, printf('0x%x', t.address)) AS callee_hex
FROM _call_graph c, json_each({calls of c}) j
JOIN _call_graph t ON t.id = {callee of call j}
  AND likelihood(c.id >= t.first_caller, 0.07) AND likelihood(c.id <= t.last_caller, 0.07);

CREATE VIEW modules AS
SELECT name, build_id, start AS address, printf('0x%x', start) AS address_hex, end - start AS size, has_dwarf, error,
  coalesce(has_btf, 0) AS has_btf
FROM _objects;

-- The planner's idea of the sizes. They are fixed, so that every index gets the same plans. They start from a
-- kernel's, and depart from those in two ways:
--
-- - An index of names is understated. SQLite takes a GLOB to match one name in 64, and would rather scan a
--   view than join that many rows. One variable's name is given many rows all the same, because a name such as
--   `ret` is a worse place to start than any function.
-- - The tables that the views join by a range, and the parts of a body, are overstated. Each `likelihood`
--   shrinks the estimate of a view's rows, and a view must not seem so small that a join scans it for each row.
--
-- These numbers and the likelihoods work only together. `tests/manual/views.rs` holds the plans that must
-- result, for some hundred joins.
ANALYZE sqlite_schema;
INSERT INTO sqlite_stat1 VALUES
('_call_graph', NULL, '70000'),
('_call_graph', '_call_graph_by_name', '1000 1 sz=250'),
('_instances', NULL, '1000000'),
('_instances', '_instances_by_address', '440000 2 sz=250'),
('_declarations', NULL, '86000'),
('_declarations', '_declarations_by_name', '1000 1'),
('_variable_traits', NULL, '1000000'),
('_variable_traits', '_variable_traits_by_name', '1000 100 sz=250'),
('_bodies', '_bodies', '100000 10 1'),
('_bodies', '_bodies_by_address', '48000 1 sz=250'),
('_bodies', '_bodies_by_host_name', '1000 1 sz=250'),
('_symbols', NULL, '96000'),
('_symbols', '_symbols_by_name', '500 1 sz=250'),
('_symbols', '_symbols_by_address', '96000 1 sz=250'),
('_line_blocks', '_line_blocks_by_file', '68000 20 sz=250'),
('_line_blocks', NULL, '68000'),
('_line_pages', NULL, '3400');
