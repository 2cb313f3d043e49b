use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// The `Authorization` header and the body of each request.
type Received = Arc<Mutex<Vec<(String, Value)>>>;

/// Starts a receiver on loopback that answers with these statuses and then with 204, and gives its URL.
fn receiver(statuses: Vec<u16>) -> (String, Received) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let received = Received::default();
    let requests = received.clone();
    std::thread::spawn(move || {
        let statuses = statuses.into_iter().chain(std::iter::repeat(204));
        for (client, status) in listener.incoming().flatten().zip(statuses) {
            let mut reader = BufReader::new(&client);
            let head: Vec<_> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
            let mut body = vec![0; header("content-length: ").parse().unwrap()];
            reader.read_exact(&mut body).unwrap();
            requests
                .lock()
                .unwrap()
                .push((header("authorization: ").to_owned(), serde_json::from_slice(&body).unwrap()));
            write!(&client, "HTTP/1.1 {status} Answer\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
        }
    });
    (url, received)
}

#[test]
fn a_rejected_event_is_reported_and_holds_up_no_later_one() {
    let user = User::local();
    let (url, received) = receiver(vec![400, 410]);
    let run = user.towline(&format!("run --sink {url} --sink all.jsonl -- true")).exits(0);
    let all: Vec<Value> = user.read("all.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    run.says(&format!("rejected the event {} (it answers 400", all[0]["id"].as_str().unwrap()))
        .says("rejected 2 events in all")
        .never_says("not delivered");
    let sent: Vec<_> = received.lock().unwrap().iter().map(|(_, event)| event.clone()).collect();
    assert!(all.len() > 2);
    assert_eq!(sent, all);
}

#[test]
fn prefect_gets_its_password_or_else_its_key() {
    for (password, expected) in [("admin:pass", "Basic YWRtaW46cGFzcw=="), ("", "Bearer key")] {
        let mut user = User::local();
        user.set("PREFECT_API_AUTH_STRING", password).set("PREFECT_API_KEY", "key");
        let (url, received) = receiver(Vec::new());
        user.towline(&format!("run --sink prefect+{url} -- true")).exits(0);
        let received = received.lock().unwrap();
        assert!(!received.is_empty() && received.iter().all(|(login, _)| login == expected), "{received:?}");
    }
}
