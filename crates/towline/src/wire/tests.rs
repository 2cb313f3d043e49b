use super::files::OutputList;
use super::identity::{Identity, TokenRequest};
use super::jobs::{JobDetail, JobPage, PruneRequest};
use super::problem::ProblemDocument;
use super::stream::{ReceivedMessage, StreamMessage};
use super::submit::{SubmitReply, SubmitRequest};
use crate::store::frame::{Frame, Note};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use towline_core::JobSpec;
use towline_core::status::{JobStatus, Report};

fn takes_an_unknown_field<T: DeserializeOwned>(mut value: Value) -> bool {
    serde_json::from_value::<T>(value.clone()).unwrap();
    value["novelty"] = 1.into();
    serde_json::from_value::<T>(value).is_ok()
}

#[test]
fn replies_may_have_unknown_fields_and_requests_may_not() {
    let queued = json!({"jobs": [], "ids": [], "created": [], "resources": [], "warnings": []});
    assert!(takes_an_unknown_field::<SubmitReply>(queued));
    assert!(takes_an_unknown_field::<JobPage>(json!({"jobs": [], "deleted": []})));
    assert!(takes_an_unknown_field::<JobDetail>(json!(JobStatus::default())));
    assert!(takes_an_unknown_field::<OutputList>(json!({"fetch": [], "outputs": []})));
    assert!(takes_an_unknown_field::<Identity>(json!({"name": "ana", "role": "read", "defaultNamespace": "ml"})));
    assert!(takes_an_unknown_field::<ProblemDocument>(json!(ProblemDocument::default())));

    assert!(!takes_an_unknown_field::<SubmitRequest>(json!({})));
    assert!(!takes_an_unknown_field::<PruneRequest>(json!({})));
    assert!(!takes_an_unknown_field::<TokenRequest>(json!({"name": "ana", "role": "read"})));
}

#[test]
fn a_request_has_only_the_options_that_are_set_and_that_a_service_can_use() {
    let mut job = JobSpec::new(["true"]).image("busybox");
    job.env_file.push("local.env".to_owned());
    let request = json!(SubmitRequest { job, ..SubmitRequest::default() });
    assert_eq!(request["job"], json!({"command": ["true"], "image": "busybox"}));
}

#[test]
fn a_message_is_read_only_when_whole_and_has_only_the_services_status() {
    let report = Report::default();
    let stored = Frame { notes: vec![Note::Report(Box::new(report.clone()))], ..Frame::default() }.encode().unwrap();
    for (message, position, statuses) in [
        (StreamMessage::Frame(&stored), Some(7), 0),
        (StreamMessage::Report(&report), Some(7), 1),
        (StreamMessage::End, None, 0),
    ] {
        let bytes = message.encode(7, true).unwrap();
        for cut in 0..bytes.len() {
            assert!(ReceivedMessage::decode(&bytes[..cut]).unwrap().is_none());
        }
        let received = ReceivedMessage::decode(&bytes.repeat(2)).unwrap().unwrap();
        assert_eq!((received.length, received.position, received.frame.notes.len()), (bytes.len(), position, statuses));
    }
}
