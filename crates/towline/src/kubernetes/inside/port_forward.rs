//! Carries one TCP connection to a pod's port.

use crate::container::PortStream;
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::http::{Api, Request, Socket, request};
use futures::{SinkExt, StreamExt};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;
use towline_core::view::Meta;

const DATA: u8 = 0;
const ERROR: u8 = 1;
/// Each channel starts with the port's number.
const PREFIX: usize = 2;
const CHUNK: usize = 32 << 10;
/// The protocol cannot close one direction. So once the client has, the pod's silence ends the other.
const LAST_SILENCE: Duration = Duration::from_secs(5);

pub async fn forward(api: &Api, pod: &Meta, client: Box<dyn PortStream>, port: u16) -> Result<()> {
    let action = format!("forward to port {port} of pod {}", pod.name);
    let request = Request::get(format!("{}/portforward", request::object(&pod.namespace, "pods", &pod.name)));
    let opened = Socket::open(api, &request.with("ports", port)).await;
    let Socket { mut incoming, mut outgoing, .. } = opened.map_err(|failure| api.error(&action, failure))?;
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let activity = Notify::new();
    let is_writing = tokio::sync::Mutex::new(());
    let sending = async {
        let mut buffer = vec![0; CHUNK];
        while let Ok(length @ 1..) = from_client.read(&mut buffer).await {
            if outgoing.send((DATA, buffer[..length].to_vec())).await.is_err() {
                break;
            }
        }
        // A client that is slow to read is not the pod's silence.
        while tokio::time::timeout(LAST_SILENCE, activity.notified()).await.is_ok() || is_writing.try_lock().is_err() {}
        Ok(())
    };
    let receiving = async {
        let mut has_prefix = [true; 2];
        while let Some(Ok((channel @ (DATA | ERROR), bytes))) = incoming.next().await {
            let start = if std::mem::take(&mut has_prefix[usize::from(channel)]) { PREFIX } else { 0 };
            let bytes = bytes.get(start..).unwrap_or_default();
            if channel == ERROR && !bytes.is_empty() {
                let text = String::from_utf8_lossy(bytes);
                let cause = if text.contains("connection refused") { "nothing listens there" } else { &text };
                return Err(Error::new(ErrorKind::Refused, format!("cannot {action}: {cause}")));
            }
            let _writing = is_writing.lock().await;
            if to_client.write_all(bytes).await.is_err() {
                break;
            }
            activity.notify_one();
        }
        Ok(())
    };
    tokio::select! {
        sent = sending => sent,
        received = receiving => received,
    }
}
