//! Sessions with a pod that is no agent's. Each must end in an error.

use super::session::Session;
use super::{Agent, Channel, Connector, SessionError, start, status};
use crate::error::Error;
use async_trait::async_trait;
use bytes::Bytes;
use futures::{SinkExt, StreamExt, stream};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::transfer::{Step, TransferTries};
use towline_protocol::{Exit, Frame, Message, Refusal, Request, Stream};

const HANG: Duration = Duration::from_secs(180);

/// Answers every connection with the chunks that it makes of their numbers, and then closes it.
struct Impostor(fn(u64) -> Option<Vec<u8>>);

#[async_trait]
impl Connector for Impostor {
    fn silence(&self) -> Duration {
        Duration::from_secs(1)
    }

    async fn connect(&self, tries: &mut TransferTries, last: Option<Failure>) -> Result<Channel, SessionError> {
        if let Some(failure) = last.filter(|last| tries.failed(last, true, Instant::now().into_std()) == Step::GiveUp) {
            return Err(SessionError::Failed(failure));
        }
        let chunks = stream::iter((0..).map_while(self.0)).then(|chunk| async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok(Bytes::from(chunk))
        });
        let outgoing = futures::sink::drain().sink_map_err(|never| match never {});
        Ok(Channel { incoming: chunks.boxed(), outgoing: Box::pin(outgoing) })
    }
}

fn encoded(frame: Frame<'_>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    Some(bytes)
}

fn output(offset: u64, length: usize) -> Option<Vec<u8>> {
    encoded(Frame::Data { stream: Stream::Stdout, offset, bytes: &vec![b'x'; length] })
}

async fn error_of_packing(answer: fn(u64) -> Option<Vec<u8>>) -> String {
    let process = start(Arc::new(Impostor(answer)), Request::Pack { path: "out".to_owned() });
    let mut stdout = process.stdout;
    let mut nowhere = tokio::io::sink();
    let reading = tokio::io::copy(&mut stdout, &mut nowhere);
    let ended = tokio::time::timeout(HANG, async { tokio::join!(process.control.wait(), reading).0 }).await;
    ended.expect("it hangs").unwrap_err().to_string()
}

#[tokio::test]
async fn nonsense_ends_a_transfer_with_its_cause() {
    type Case = (fn(u64) -> Option<Vec<u8>>, &'static str);
    let cases: [Case; 8] = [
        (|_| Some(b"sh: not found\n".to_vec()), "version"),
        (|_| Some(vec![1, 0xff, 0xff, 0xff, 0, 0, 0, 0]), "too large"),
        (|_| output(1, 1), "out of order"),
        (|_| encoded(Frame::Ack { stream: Stream::Stdin, length: 1 }), "out of order"),
        (|_| output(0, 100), "no further"),
        (|_| encoded(Frame::Heartbeat), "no further"),
        (|_| encoded(Frame::Message(Message::Refused(Refusal::Busy))), "too many sessions"),
        (|number| encoded(Frame::Message(Message::Exit(Exit::default()))).filter(|_| number == 0), "closed"),
    ];
    let errors = futures::future::join_all(cases.map(|(answer, _)| error_of_packing(answer))).await;
    for (error, (_, cause)) in errors.iter().zip(cases) {
        assert!(error.contains(cause), "{error:?} lacks {cause:?}");
    }
}

#[tokio::test]
async fn a_frame_that_trickles_in_without_end_is_given_up() {
    let error = error_of_packing(|number| Some(if number == 0 { vec![1, 0, 0, 3] } else { vec![0] })).await;
    // The last connection and the whole transfer run out of time together.
    assert!(error.contains("silent") || error.contains("no further"), "{error}");
}

#[tokio::test]
async fn output_past_the_window_is_refused_and_not_kept() {
    let agent = Arc::new(Impostor(|number| output(number << 17, 1 << 17)));
    let mut session = Session::new(agent, Request::Exec { command: vec!["yes".to_owned()], terminal: None });
    let never_reading = session.until(|_, _| Poll::<()>::Pending);
    let error = Error::from(tokio::time::timeout(HANG, never_reading).await.expect("it hangs").unwrap_err());
    assert!(error.to_string().contains("out of order"), "{error}");
    assert_eq!(session.endpoint.progress(), Stream::Stdout.window() as u64);
}

#[tokio::test]
async fn a_question_that_gets_only_heartbeats_is_given_up() {
    let agent: Agent = Arc::new(Impostor(|_| encoded(Frame::Heartbeat)));
    assert!(tokio::time::timeout(HANG, status(agent)).await.expect("it hangs").is_err());
}
