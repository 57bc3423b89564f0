package main

import "fmt"

// policiesSQL is the least that an audit must read.
const policiesSQL = `SELECT c.oid::regclass, relacl, relforcerowsecurity, has_table_privilege(c.oid, 'UPDATE'), polname, polcmd, polroles,
	pg_get_expr(polqual, c.oid), pg_get_expr(polwithcheck, c.oid) FROM pg_class c LEFT JOIN pg_policy ON polrelid = c.oid`

// doctor times `canaryq doctor --all` on tables that each have two policies.
func (l *lab) doctor() {
	for _, tables := range []int{10, 1000} {
		d := l.shared(fmt.Sprint("tables", tables), func(d *database) {
			d.exec(fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP EXECUTE replace($t$
				CREATE TABLE THIS (id bigint PRIMARY KEY, tenant integer, status text, title varchar(100), made timestamptz, changed timestamptz);
				ALTER TABLE THIS ENABLE ROW LEVEL SECURITY; GRANT SELECT, UPDATE ON THIS TO %[2]s;
				CREATE POLICY tenants ON THIS USING (tenant = current_setting('app.tenant', true)::integer);
				CREATE POLICY workers ON THIS TO %[2]s USING (true)$t$, 'THIS', 'table' || n); END LOOP; END $$; ANALYZE`, tables, workerRole))
		})
		u := d.user(d.workerURL())
		l.beside(fmt.Sprintf("canaryq doctor --all on %d tables", tables), nil,
			func() { expect("doctor", u.run(nil, u.canaryq, "doctor", "--all"), fmt.Sprint("public.table", tables)) },
			func() { u.run(nil, u.bareQuery, policiesSQL+` WHERE relrowsecurity`) })
	}
}

// adopt times `canaryq adopt` on a table of which one row in a thousand waits, and that has no index but its key.
func (l *lab) adopt() {
	for _, rows := range []int{1000, 10_000_000} {
		d := l.shared(fmt.Sprint("emails", rows), func(d *database) {
			canaryq().install(d)
			// An unlogged table fills sooner, and reads no differently.
			d.exec(fmt.Sprintf(`CREATE UNLOGGED TABLE emails (id bigint, status text NOT NULL DEFAULT 'pending', recipient text NOT NULL,
					attempts integer NOT NULL DEFAULT 0, created_at timestamptz NOT NULL DEFAULT now(), run_at timestamptz NOT NULL DEFAULT now(), last_error text);
				INSERT INTO emails SELECT n, CASE WHEN n > %[1]d * 0.999::float8 THEN 'pending' WHEN n %% 500 = 0 THEN 'failed' ELSE 'done' END, 'a' || n || '@example.com',
					(n <= %[1]d * 0.999::float8)::integer FROM (SELECT generate_series(1, %[1]d)) numbers (n);
				SET LOCAL maintenance_work_mem = '512MB'; ALTER TABLE emails ADD PRIMARY KEY (id); GRANT SELECT, UPDATE ON emails TO %s`, rows, workerRole))
			d.exec("VACUUM ANALYZE emails")
		})
		u := d.user(d.postgres.AdminURL(d.name))
		l.beside(fmt.Sprintf("canaryq adopt on %d rows", rows), nil,
			func() {
				expect("adopt", u.run(nil, u.canaryq, "adopt", "emails", "--worker-role", workerRole), "failed")
			},
			func() { u.run(nil, u.bareQuery, `SELECT status, count(*) FROM emails GROUP BY 1`) })
	}
}
