-- Describes relation $1 as the JSON of a Table.
WITH RECURSIVE target AS (
    SELECT *, (SELECT oid FROM pg_database WHERE datname = current_database()) AS database FROM pg_class WHERE oid = $1::text::regclass
), beneath (oid, depth) AS (
    -- A view has no constraints of its own, so follow it while it reads one relation.
    SELECT oid, 0 FROM target
    UNION ALL
    SELECT below.oid, depth + 1
    FROM beneath, LATERAL (
        SELECT min(d.refobjid) AS oid
        FROM pg_rewrite r
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        WHERE r.ev_class = beneath.oid AND r.ev_type = '1'
          AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> r.ev_class
        HAVING count(DISTINCT d.refobjid) = 1
    ) below
    WHERE depth < 10
), source AS (
    SELECT oid FROM beneath ORDER BY depth DESC LIMIT 1
), columns AS (
    SELECT a.*, s.attrelid AS source, s.attnum AS source_num, s.attnotnull AS source_not_null,
           s.attgenerated <> '' OR s.attidentity = 'a' AS generated
    FROM pg_attribute a
    LEFT JOIN pg_attribute s
      ON s.attrelid = (SELECT oid FROM source) AND s.attname = a.attname AND s.atttypid = a.atttypid
    WHERE a.attrelid = (SELECT oid FROM target) AND a.attnum > 0 AND NOT a.attisdropped
), types (attnum, type, typmod) AS (
    -- Each column's type, then those beneath it if it is a domain.
    SELECT attnum, atttypid, atttypmod FROM columns
    UNION ALL
    SELECT attnum, typbasetype, typtypmod FROM types JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
), indexes AS (
    SELECT i.*, relname
    FROM pg_index i JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = c.relam
    WHERE indrelid = (SELECT oid FROM source) AND indisvalid AND amname = 'btree'
)
SELECT json_build_object(
    'Source', (
        SELECT json_build_object('schema', nspname, 'name', relname)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = (SELECT oid FROM source) AND c.relkind IN ('r', 'p')),
    'Layout', json_build_object(
        'table', database || '/' || target.oid,
        'columns', (SELECT json_object_agg(attname, attnum) FROM columns)),
    'Pages', (
        SELECT sum(pg_relation_size(oid))::bigint / current_setting('block_size')::int
        FROM pg_class WHERE relkind = 'r' AND oid IN (SELECT target.oid UNION SELECT relid FROM pg_partition_tree(target.oid))),
    'OwnerReads', relkind = 'v' OR NOT relforcerowsecurity AND has_schema_privilege(relowner, relnamespace, 'USAGE'),
    -- The setting that a role or a connection string gave this session says
    -- nothing of the application's, so the database's own comes first.
    'HomeZone', coalesce(
        (SELECT split_part(setting, '=', 2) FROM pg_db_role_setting, unnest(setconfig) setting
         WHERE lower(setting) LIKE 'timezone=%' AND setrole IN (0, relowner) AND setdatabase IN (0, database)
         ORDER BY setrole DESC, setdatabase DESC LIMIT 1),
        (SELECT CASE WHEN source IN ('client', 'user', 'database user') THEN current_setting('log_timezone') ELSE reset_val END
         FROM pg_settings WHERE name = 'TimeZone')),
    'Columns', (
        SELECT json_agg(json_build_object(
            'Name', c.attname,
            'Type', format_type(c.atttypid, c.atttypmod),
            'BaseType', format_type(base.oid, -1),
            'Class', CASE
                WHEN base.typcategory = 'S' THEN 'text'
                WHEN base.typtype = 'e' THEN 'enum'
                WHEN base.typname IN ('int2', 'int4', 'int8') THEN 'integer'
                WHEN base.typname = 'bool' THEN 'boolean'
                WHEN base.typname IN ('timestamp', 'timestamptz') THEN 'timestamp'
                WHEN base.typname = 'date' THEN 'date'
                WHEN base.typname IN ('time', 'timetz') THEN 'time'
                WHEN base.typname IN ('tstzrange', 'tsrange', 'daterange') THEN 'range'
                WHEN base.typname IN ('numeric', 'float8') THEN 'number'
                WHEN base.typname IN ('json', 'jsonb') THEN 'json'
                WHEN base.typname = 'bytea' THEN 'bytea'
            END,
            'Length', CASE WHEN base.typname IN ('varchar', 'bpchar') AND typmod > 4 THEN typmod - 4 END,
            'Stored', source IS NOT NULL,
            'NotNull', source_not_null OR EXISTS (
                SELECT FROM types JOIN pg_type t ON t.oid = type WHERE attnum = c.attnum AND typnotnull),
            'Writable', generated IS NOT TRUE AND pg_column_is_updatable(c.attrelid, c.attnum, true),
            'PrimaryKey', EXISTS (SELECT FROM indexes WHERE indisprimary AND source_num = ANY (indkey)),
            'Unique', EXISTS (
                SELECT FROM indexes WHERE indisunique AND indnkeyatts = 1 AND indkey[0] = source_num AND indpred IS NULL),
            'Default', coalesce(
                (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = source AND adnum = source_num),
                (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = c.atttypid)),
            'References', (
                SELECT json_build_object('Table', json_build_object('schema', nspname, 'name', relname), 'Column', f.attname)
                FROM pg_constraint k
                JOIN pg_attribute f ON f.attrelid = confrelid AND f.attnum = confkey[1]
                JOIN pg_class r ON r.oid = confrelid
                JOIN pg_namespace n ON n.oid = r.relnamespace
                WHERE conrelid = source AND contype = 'f' AND conkey = ARRAY[source_num]
                ORDER BY k.oid LIMIT 1),
            'Enum', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = base.oid),
            'Checks', (
                SELECT json_agg(pg_get_expr(conbin, conrelid) ORDER BY conname)
                FROM pg_constraint k JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
                WHERE conrelid = (SELECT oid FROM source) AND contype = 'c' AND attname = c.attname),
            'DomainChecks', (
                SELECT json_agg(pg_get_expr(conbin, 0))
                FROM types JOIN pg_constraint ON contypid = type
                WHERE attnum = c.attnum AND contype = 'c')
        ) ORDER BY c.attnum)
        FROM columns c JOIN types USING (attnum) JOIN pg_type base ON base.oid = type AND base.typtype <> 'd'),
    'Checks', (
        SELECT json_agg(json_build_object(
            'Name', conname,
            'Expression', pg_get_expr(conbin, conrelid),
            'Valid', convalidated,
            'Columns', (SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey))
        ) ORDER BY conname)
        FROM pg_constraint WHERE conrelid = (SELECT oid FROM source) AND contype = 'c'),
    'Indexes', (
        SELECT json_agg(json_build_object(
            'Name', relname,
            'Unique', indisunique,
            'Predicate', pg_get_expr(indpred, indrelid),
            'Keys', (
                SELECT json_agg(json_build_object(
                    'Column', attname, 'Descending', indoption[n] & 1 > 0, 'NullsFirst', indoption[n] & 2 > 0) ORDER BY n)
                FROM generate_series(0, indnkeyatts - 1) n
                LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[n])
        ) ORDER BY relname)
        FROM indexes),
    'Siblings', (
        SELECT json_object_agg(relname, (SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = s.oid AND attnum > 0))
        FROM pg_class s
        WHERE s.relnamespace = target.relnamespace AND s.relkind IN ('r', 'p') AND NOT s.relispartition)
)
FROM target
