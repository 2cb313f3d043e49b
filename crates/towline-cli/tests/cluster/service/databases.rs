//! PostgreSQL over TLS.

use super::fixture::*;

#[test]
fn the_database_is_reached_over_tls_and_its_certificate_is_checked() {
    let stores = shared_stores();
    let (database, log_store) = stores.split_once(" --log-store").unwrap();
    let trusting =
        |authority: &str| format!("{database}?sslmode=verify-full&sslrootcert={authority} --log-store{log_store}");

    let wary = Service::new(&trusting("cert.pem"), "");
    wary.make_certificate();
    let line = format!("serve --listen 127.0.0.1:0 {}", trusting("cert.pem"));
    wary.operator.towline(&line).exits(1).says("the database").says("certificate");

    let service =
        Service::new(&format!("--local {}", trusting(&needed("TOWLINE_TEST_POSTGRES_AUTHORITY"))), "").started();
    service.local_user().towline("run -- echo secure").exits(0).prints("secure\n");
    let query = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
                 WHERE datname = current_database() AND pid <> pg_backend_pid()";
    let url = database.trim_start_matches("--database ");
    service.operator.shell(&format!("psql {url} -Atc '{query}'")).exits(0).prints("t\n");
}
