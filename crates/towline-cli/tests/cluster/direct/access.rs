use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

#[test]
fn rights_in_one_namespace_and_none_to_events_are_enough() {
    let mut ns = Namespace::new();
    ns.restrict(&["create,get,list,watch,delete jobs", "create,get,list,watch pods", "get pods/log"]);
    ns.towline("run --name plain --create-namespace -- echo a; exit 3").exits(3).prints("a\n").never_says("Events");
    ns.towline("run -- true").exits(0).never_says("Events");
    ns.towline("list").exits(0).prints_part("plain");
    ns.towline("list -A").exits(1).says("cannot list");
    ns.towline("run --service-account absent -- true").exits(125).says("(Forbidden)").says("\"absent\" not found");
    let mut stuck = ns.start("run --volume secret/absent:/a -- true");
    stuck.await_stderr("Events, which you may not read").signal(Signal::INT).finish().exits(130);
}

#[test]
fn a_user_who_may_not_watch_still_follows_a_job() {
    let mut ns = Namespace::new();
    ns.restrict(&["create,get,list jobs", "get,list pods", "get pods/log"]);
    ns.towline("run -- echo a; sleep 1; echo b; exit 3").exits(3).prints("a\nb\n");
}

#[test]
fn a_user_who_may_not_read_logs_is_told_and_gets_the_outcome() {
    let mut ns = Namespace::new();
    ns.restrict(&["create,get,list,watch jobs,pods"]);
    ns.towline("run --name mute -- echo a; exit 3").exits(3).prints("").says("output cannot be read");
    ns.towline("logs mute").exits(1).says("pods/log");
}

#[test]
fn a_missing_right_is_named() {
    let mut ns = Namespace::new();
    ns.restrict(&["create,get,list,watch jobs"]);
    ns.towline("run --pod -- true").exits(125).says("cannot create resource \"pods\"");
    ns.set("TOKEN", "x").towline("run --secret TOKEN -- true").exits(125).says("secrets");
    assert!(!ns.has("jobs"));
    ns.towline("run -- true").exits(123).says("may still be running");
}

#[test]
fn the_kubeconfig_is_found_as_kubectl_finds_it() {
    let mut ns = Namespace::new();
    let mut config = ns.kubeconfig();
    config["contexts"][0]["context"]["namespace"] = ns.name.clone().into();
    let good = ns.write("good", config.to_string());
    ns.write(".kube/config", config.to_string());
    ns.set("TOWLINE_NAMESPACE", "").set("KUBECONFIG", "");
    ns.towline("submit --name here --kueue never").exits(0);
    assert!(ns.has("job/here"), "the home folder's file, with its context's namespace");
    ns.set("KUBECONFIG", format!("/no/such/file:{}", good.display())).towline("show here").exits(0);
    ns.set("KUBECONFIG", "/no/such/file").towline("show here").exits(1).says("/no/such/file");
    ns.towline("show here --kubeconfig good").exits(0);
    ns.towline("show here --kubeconfig good --context absent").exits(1).says("no context \"absent\"");
}

#[test]
fn a_proxy_in_the_kubeconfig_is_used() {
    let mut ns = Namespace::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut config = ns.kubeconfig();
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
    config["clusters"][0]["cluster"]["proxy-url"] = format!("http://{}", listener.local_addr().unwrap()).into();
    let (tunnelled, tunnels) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            tunnelled.send(head[0].clone()).ok();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)]
            {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let path = ns.write("proxied", config.to_string());
    ns.set("KUBECONFIG", path).towline("run -- echo through").exits(0).prints("through\n");
    assert!(tunnels.try_recv().unwrap().starts_with("CONNECT "));
}
