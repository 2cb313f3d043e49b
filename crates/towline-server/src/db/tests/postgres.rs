use crate::crypto::new_id;
use crate::db::database::Database;
use sqlx::{Connection, PgConnection};

fn server(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("these tests need {variable}: run scripts/test"))
}

/// A new database, reached through the server that the variable names.
async fn new_database(variable: &str) -> Database {
    let name = format!("store{}", new_id().replace('-', ""));
    let mut admin = PgConnection::connect(&format!("{}/postgres", server("TOWLINE_TEST_POSTGRES"))).await.unwrap();
    sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await.unwrap();
    // Replicas may start together.
    let url = format!("{}/{name}", server(variable));
    let (first, second) = tokio::join!(Database::postgres(&url), Database::postgres(&url));
    first.and(second).unwrap()
}

async fn a_frozen_transaction_loses_its_lock(database: Database) {
    let frozen = database.begin_exclusive().await.unwrap();
    database.begin_exclusive().await.unwrap().commit().await.unwrap();
    assert!(frozen.commit().await.is_err());
}

macro_rules! test_through {
    ($module:ident, $variable:literal) => {
        mod $module {
            use super::super::cases::test_each_case;
            use super::*;

            async fn with_database(case: impl AsyncFnOnce(Database)) {
                case(new_database($variable).await).await;
            }

            test_each_case!(with_database);

            #[tokio::test]
            async fn a_frozen_transaction_loses_its_lock() {
                with_database(super::a_frozen_transaction_loses_its_lock).await;
            }
        }
    };
}

test_through!(direct, "TOWLINE_TEST_POSTGRES");
test_through!(pgbouncer, "TOWLINE_TEST_PGBOUNCER");
