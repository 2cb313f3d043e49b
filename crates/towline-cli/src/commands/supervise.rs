//! `towline supervise`, the hidden command that looks after a local job in the background.

use crate::exit;

pub async fn execute() -> i32 {
    match towline::supervise().await {
        Ok(()) => exit::SUCCESS,
        // A supervisor is started without a stderr, so there is nowhere to say more.
        Err(_) => exit::FAILURE,
    }
}
