//! Tokens, by their hashes. A revoked one keeps its row, so that its name is never another's.

use super::database::Database;
use super::statement::{Result, from_json, now, rows, sql, timestamp, to_json};
use towline::internal::{Principal, TokenRecord};

type Row = (String, String, String, i64, i64);
const SELECT: &str = "SELECT name, role, namespaces, created, revoked FROM tokens";

fn record((name, role, namespaces, created, revoked): Row) -> Result<TokenRecord> {
    Ok(TokenRecord {
        principal: Principal { name, role: from_json(&role)?, namespaces: from_json(&namespaces)? },
        created_at: timestamp(created),
        revoked_at: (revoked > 0).then(|| timestamp(revoked)),
    })
}

impl Database {
    /// Says whether the name was free.
    pub async fn add_token(&self, principal: &Principal, hash: &str) -> Result<bool> {
        let text = "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, 0) ON CONFLICT DO NOTHING";
        let query =
            sql!(text, &principal.name, hash, to_json(&principal.role)?, to_json(&principal.namespaces)?, now());
        Ok(query.execute(&self.writer).await?.rows_affected() == 1)
    }

    /// Gives a token a new value. With the value that it has, a revoked one stays revoked.
    pub async fn replace_token(&self, name: &str, hash: &str) -> Result<()> {
        let query = sql!("UPDATE tokens SET hash = $2, revoked = 0 WHERE name = $1 AND hash <> $2", name, hash);
        query.execute(&self.writer).await?;
        Ok(())
    }

    pub async fn token(&self, hash: &str) -> Result<Option<Principal>> {
        let query = rows!(format!("{SELECT} WHERE hash = $1 AND revoked = 0"), hash);
        Ok(query.fetch_optional(&self.reader).await?.map(record).transpose()?.map(|record| record.principal))
    }

    pub async fn tokens(&self) -> Result<Vec<TokenRecord>> {
        rows!(format!("{SELECT} ORDER BY created")).fetch_all(&self.reader).await?.into_iter().map(record).collect()
    }

    /// Says whether there is such a token.
    pub async fn revoke_token(&self, name: &str) -> Result<bool> {
        let text = "UPDATE tokens SET revoked = CASE revoked WHEN 0 THEN $2 ELSE revoked END WHERE name = $1";
        Ok(sql!(text, name, now()).execute(&self.writer).await?.rows_affected() == 1)
    }
}
