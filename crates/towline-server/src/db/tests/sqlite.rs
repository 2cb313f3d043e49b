use super::cases::test_each_case;
use crate::db::database::Database;

async fn with_database(case: impl AsyncFnOnce(Database)) {
    let folder = tempfile::tempdir().unwrap();
    case(Database::sqlite(&folder.path().join("a b?%.db")).await.unwrap()).await;
}

test_each_case!(with_database);
