-- Who may do what in schema canaryq, as one JSON value. Its keys are the fields of doctor.Installation, in lower case.
-- $1 is a role to include whatever its rights, or ''. Nothing is looked up by a qualified name, which would need a right to the schema.
WITH own AS (SELECT * FROM pg_namespace WHERE nspname = 'canaryq'),
tables AS (SELECT * FROM pg_class WHERE relnamespace = (SELECT oid FROM own) AND relkind IN ('r', 'p', 'v')),
functions AS (SELECT * FROM pg_proc WHERE pronamespace = (SELECT oid FROM own)),
grants AS MATERIALIZED (
    SELECT grantee, json_agg(json_build_object('privilege', privilege_type, 'name', name)) AS rights
    FROM (
        SELECT '', coalesce(nspacl, acldefault('n', nspowner)) FROM own
        UNION ALL SELECT relname::text, coalesce(relacl, acldefault('r', relowner)) FROM tables
        UNION ALL SELECT relname::text, attacl FROM tables t JOIN pg_attribute ON attrelid = t.oid WHERE NOT attisdropped
        UNION ALL SELECT proname::text, coalesce(proacl, acldefault('f', proowner)) FROM functions
    ) objects (name, acl), aclexplode(acl)
    GROUP BY grantee
),
grantees AS MATERIALIZED (SELECT oid, rolname, rolcanlogin FROM pg_roles WHERE oid IN (SELECT grantee FROM grants)),
members AS MATERIALIZED (
    SELECT r.oid AS member, g.oid AS of_group FROM pg_roles r, grantees g
    WHERE r.rolcanlogin AND NOT r.rolsuper AND NOT g.rolcanlogin AND pg_has_role(r.oid, g.oid, 'USAGE')
),
roles AS (
    SELECT *, oid IN (SELECT oid FROM grantees UNION SELECT member FROM members) AS known, oid IN (SELECT of_group FROM members) AS is_group
    FROM pg_roles
)
SELECT json_build_object(
    'current', current_user,
    'database', current_database(),
    'owner', (SELECT pg_get_userbyid(proowner) FROM functions WHERE proname = 'enqueue' LIMIT 1),
    'roles', (
        SELECT json_object_agg(name, role) FROM (
            SELECT rolname::text, json_build_object(
                'rights', (SELECT rights FROM grants WHERE grantee = r.oid),
                'inherits', ARRAY(SELECT g.rolname FROM grantees g WHERE pg_has_role(r.oid, g.oid, 'USAGE')),
                'exempt', rolsuper OR rolbypassrls,
                'administers', (SELECT pg_has_role(r.oid, nspowner, 'USAGE') FROM own),
                'nologin', NOT EXISTS (SELECT FROM pg_roles m
                    WHERE m.rolcanlogin AND (m.oid = r.oid OR NOT m.rolsuper AND pg_has_role(m.oid, r.oid, 'MEMBER'))),
                'noconnect', rolcanlogin AND NOT has_database_privilege(r.oid, current_database(), 'CONNECT'),
                'readonly', (SELECT split_part(setting, '=', 2)::boolean FROM pg_db_role_setting, unnest(setconfig) setting
                    WHERE setrole IN (r.oid, 0) AND setdatabase IN ((SELECT oid FROM pg_database WHERE datname = current_database()), 0)
                        AND setting LIKE 'default_transaction_read_only=%' ORDER BY setrole DESC, setdatabase DESC LIMIT 1),
                'listed', known AND NOT is_group)
            FROM roles r WHERE known OR rolname::text IN (current_user::text, $1::text)
          UNION ALL
            SELECT 'public', json_build_object('rights', rights) FROM grants WHERE grantee = 0
        ) every (name, role)),
    'secured', ARRAY(
        SELECT json_build_object('name', relname, 'owner', pg_get_userbyid(relowner), 'forced', relforcerowsecurity)
        FROM tables WHERE relrowsecurity ORDER BY relname))
