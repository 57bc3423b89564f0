-- Everything that an audit needs, as one JSON value for each audit, from one snapshot.
-- Its keys are the fields of doctor.Facts, in lower case. Planning this takes longer than running it.
-- $1 has the schemas, $2 a relation of each or '' for all, and $3 a role for each or '' for the current one. $4 is the end users' roles.
-- The search path has only pg_catalog, so that every other name is printed qualified.
-- Sets are passed on as arrays, which keeps the planner's estimates too low for it to compile the query.
SELECT (WITH RECURSIVE
below(oid) AS (
    SELECT c.oid
    FROM pg_namespace n,
         LATERAL (SELECT oid, relkind FROM pg_class WHERE relnamespace = n.oid AND relname = asked.relation
                  UNION ALL
                  SELECT oid, relkind FROM pg_class WHERE relnamespace = n.oid AND asked.relation = '' OFFSET 0) c
    WHERE n.nspname = asked.schema AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
  UNION
    SELECT unnest(
        ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = below.oid) ||
        ARRAY(SELECT m[1]::oid
              FROM pg_rewrite w, regexp_matches(w.ev_action::text, ' :relid (\d+)', 'g') m
              WHERE w.ev_class = below.oid AND w.ev_type = '1'))
    FROM below
),
-- Views over those tables are other ways to reach the same rows.
around(oid) AS (
    SELECT unnest(ARRAY(SELECT oid FROM below))
  UNION
    SELECT unnest(ARRAY(
        SELECT (SELECT ev_class FROM pg_rewrite WHERE oid = d.objid AND ev_type = '1')
        FROM pg_depend d
        WHERE d.refclassid = 'pg_class'::regclass::oid AND d.refobjid = around.oid
          AND d.classid = 'pg_rewrite'::regclass::oid))
    FROM around
),
relations AS MATERIALIZED (
    SELECT * FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT oid FROM around)) AND relkind IN ('r', 'p', 'v', 'm', 'f')
),
rules AS NOT MATERIALIZED (SELECT * FROM pg_rewrite WHERE ev_type = '2' AND ev_enabled IN ('O', 'A')),
audited AS MATERIALIZED (
    SELECT name, (SELECT oid FROM pg_roles WHERE rolname = name)
    FROM COALESCE(NULLIF(asked.role, ''), current_user::text) name
),
roles AS MATERIALIZED (
    SELECT oid, rolname::text AS name, rolsuper, rolbypassrls FROM pg_roles
    WHERE oid = ANY (ARRAY(SELECT oid FROM audited UNION SELECT relowner FROM relations WHERE relkind = 'v'
                           UNION SELECT oid FROM pg_roles WHERE rolname::text = ANY ($4::text[])))
  UNION ALL
    SELECT 0, 'public', false, false
)
SELECT json_build_object(
    'role', audited.name,

    -- The most specific comes last and wins. A session that began before a setting was made does not have it.
    'settings', (
        SELECT json_object_agg(lower(pair[1]), value ORDER BY s.setrole <> 0, s.setdatabase <> 0)
        FROM pg_db_role_setting s, unnest(s.setconfig) entry,
             regexp_match(entry, '^([^=]+\.[^=]+)=(.*)$') pair,
             LATERAL (SELECT CASE WHEN audited.name = current_user THEN current_setting(pair[1], true) ELSE pair[2] END) v(value)
        WHERE s.setrole IN (0, audited.oid) AND value IS NOT NULL
          AND s.setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))),

    'roles', (
        SELECT json_object_agg(r.name, json_build_object(
            'superuser', r.rolsuper,
            'bypassrls', r.rolbypassrls,
            'groups', ARRAY(
                SELECT json_build_object(
                    'name', g.rolname, 'inherited', pg_has_role(r.oid, g.oid, 'USAGE'), 'bypassrls', g.rolbypassrls)
                FROM pg_roles g WHERE pg_has_role(r.oid, g.oid, 'MEMBER') ORDER BY g.rolname),
            'members', ARRAY(
                SELECT h.rolname FROM pg_roles h
                WHERE r.oid = audited.oid AND EXISTS (SELECT FROM pg_auth_members WHERE roleid = r.oid)
                  AND h.oid <> r.oid AND NOT (h.rolsuper OR h.rolbypassrls) AND pg_has_role(h.oid, r.oid, 'USAGE')
                ORDER BY h.rolname)))
        FROM roles r),

    'relations', ARRAY(
        SELECT json_build_object(
            'oid', c.oid::bigint,
            'schema', (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace),
            'name', c.relname,
            'kind', c.relkind,
            'owner', pg_get_userbyid(c.relowner),
            'columns', columns.names,
            'rowsecurity', c.relrowsecurity,
            'forced', c.relforcerowsecurity,
            'ispartition', c.relispartition,
            'children', ARRAY(SELECT inhrelid::bigint FROM pg_inherits WHERE inhparent = c.oid ORDER BY 1),
            'invoker', (SELECT option_value::boolean FROM pg_options_to_table(c.reloptions)
                        WHERE option_name = 'security_invoker'),
            -- pg_depend does not say which source is in FROM. In the stored query, that one comes first.
            'sources', ARRAY(
                SELECT m[1]::bigint FROM regexp_matches(definition.tree, ' :relid (\d+)', 'g') WITH ORDINALITY t(m, n)
                WHERE m[1]::oid <> c.oid GROUP BY 1 ORDER BY min(n)),
            'filtered', strpos(definition.tree, ') :quals {') > 0,
            'updatable', c.relkind IN ('r', 'p', 'f') OR pg_relation_is_updatable(c.oid::regclass, true) & 4 = 4,

            'rights', (
                SELECT json_object_agg(r.name, json_build_object(
                    'schema', has_schema_privilege(r.oid, c.relnamespace, 'USAGE'),
                    'commands', ARRAY(SELECT verb FROM unnest('{SELECT,INSERT,UPDATE}'::text[]) verb
                                      WHERE has_any_column_privilege(r.oid, c.oid, verb)
                                      UNION ALL SELECT 'DELETE' WHERE has_table_privilege(r.oid, c.oid, 'DELETE')),
                    'unreadable', ARRAY(SELECT name FROM unnest(columns.names) name
                                        WHERE NOT has_column_privilege(r.oid, c.oid, name, 'SELECT')),
                    'unwritable', ARRAY(SELECT name FROM unnest(columns.names) name
                                        WHERE NOT has_column_privilege(r.oid, c.oid, name, 'UPDATE'))))
                FROM roles r),

            -- The bits of tgtype: 1 row, 2 before, 16 update, 64 instead of.
            'triggers', ARRAY(
                SELECT tgname FROM pg_trigger
                WHERE tgrelid = c.oid AND tgenabled IN ('O', 'A') AND tgtype::int & 17 = 17 AND tgtype::int & 66 <> 0 ORDER BY 1),
            'insteadrules', ARRAY(SELECT rulename FROM rules WHERE ev_class = c.oid AND is_instead ORDER BY 1),
            'alsorules', ARRAY(SELECT rulename FROM rules WHERE ev_class = c.oid AND NOT is_instead ORDER BY 1),

            'policies', ARRAY(
                SELECT json_build_object(
                    'name', p.polname,
                    'command', CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                                             WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                    'permissive', p.polpermissive,
                    'roles', ARRAY(SELECT CASE WHEN id = 0 THEN 'public' ELSE pg_get_userbyid(id) END
                                   FROM unnest(p.polroles) id),
                    'using', pg_get_expr(p.polqual, c.oid),
                    'check', pg_get_expr(p.polwithcheck, c.oid),
                    'calls', ARRAY(
                        SELECT json_build_object(
                            'schema', (SELECT nspname FROM pg_namespace WHERE oid = f.pronamespace),
                            'name', f.proname,
                            'arguments', oidvectortypes(f.proargtypes),
                            'executable', has_function_privilege(audited.oid, f.oid, 'EXECUTE'),
                            'readscontext', body ~* 'current_setting|auth\.(uid|jwt|role|email)'
                                            AND body !~* '(current|session)_(user|role)',
                            'raises', body ~* 'current_setting\s*\([^,()]*\.[^,()]*\)')
                        FROM pg_proc f, COALESCE(pg_get_function_sqlbody(f.oid), f.prosrc) body
                        WHERE f.oid = ANY (ARRAY(
                            SELECT refobjid FROM pg_depend
                            WHERE classid = p.tableoid AND objid = p.oid AND refclassid = 'pg_proc'::regclass::oid))
                        ORDER BY f.proname),
                    'reads', ARRAY(
                        SELECT (SELECT json_build_object(
                                    'schema', (SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace),
                                    'name', t.relname,
                                    'column', a.attname,
                                    'readers', ARRAY(SELECT name FROM roles r
                                                     WHERE has_column_privilege(r.oid, t.oid, a.attnum, 'SELECT')))
                                FROM pg_class t JOIN pg_attribute a ON a.attrelid = t.oid
                                WHERE t.oid = d.refobjid AND a.attnum = d.refobjsubid)
                        FROM pg_depend d
                        WHERE d.classid = p.tableoid AND d.objid = p.oid AND d.refclassid = 'pg_class'::regclass::oid
                          AND d.refobjid <> c.oid AND d.refobjsubid > 0
                        ORDER BY d.refobjid, d.refobjsubid))
                FROM pg_policy p WHERE p.polrelid = c.oid ORDER BY p.polname))
        FROM relations c,
             -- A table may have thousands of partitions, and their columns matter only if one is named.
             LATERAL (SELECT ARRAY(
                 SELECT attname::text FROM pg_attribute
                 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (NOT c.relispartition OR c.relname = asked.relation)
                 ORDER BY attnum) OFFSET 0) columns(names),
             LATERAL (SELECT (SELECT ev_action::text FROM pg_rewrite
                              WHERE ev_class = c.oid AND ev_type = '1' AND c.relkind = 'v') OFFSET 0) definition(tree)
        ORDER BY c.relname, c.oid)
)
FROM audited)
FROM ROWS FROM (unnest($1::text[]), unnest($2::text[]), unnest($3::text[]))
     WITH ORDINALITY asked(schema, relation, role, place)
ORDER BY asked.place
