//! The examples that each command's help starts with. Each fits 80 columns.

use clap::Command;

const PROGRAM_EXAMPLES: &[&str] = &[
    "towline run --image busybox:1.35 -- echo hello",
    "towline run --local -- echo hello",
    "name=$(towline submit --image busybox:1.35 -- seq 5); towline logs -f $name",
];

const COMMAND_EXAMPLES: [(&str, &[&str]); 26] = [
    (
        "run",
        &[
            "towline run --image busybox:1.35 -- sh -c 'echo hello; exit 7'",
            "towline run --image app:v2 --memory 4Gi --retries 2 -e MODE=fast -- ./train",
            "towline run --image app:v2 --each sweep.csv --send src --fetch out -- ./train",
            "towline run --image python:3.12 --warm --send . -- python train.py",
            "pg_dump app | towline run -i --image postgres:17 -- psql -h db",
            "towline run -f migrate.yaml --set VERSION=v2",
            "towline run --from cronjob/nightly -- ./report --dry",
            "towline run --local --shell -- 'make test | tail'",
        ],
    ),
    (
        "submit",
        &[
            "name=$(towline submit --image app:v2 -- ./train); towline logs -f $name",
            "towline submit -f k8s/ --set TAG=v2",
        ],
    ),
    ("attach", &["towline attach train-x7k2p", "towline attach cronjob/nightly --timestamps"]),
    (
        "logs",
        &[
            "towline logs",
            "towline logs -f train-x7k2p",
            "towline logs train-x7k2p --attempt 1 --tail 50",
            "towline logs sweep-b4n6q --index 7",
        ],
    ),
    ("wait", &["towline wait train-x7k2p --timeout 1h", "towline wait -l release=v2"]),
    ("show", &["towline show train-x7k2p", "towline show cronjob/nightly -o json"]),
    ("list", &["towline list", "towline list --history --state failed", "towline list --all-clusters -A -l team=ml"]),
    ("tasks", &["towline tasks sweep-b4n6q", "towline tasks sweep-b4n6q -o csv >results.csv"]),
    ("events", &["towline events train-x7k2p", "towline events -f --sink events.jsonl"]),
    ("cancel", &["towline cancel train-x7k2p", "towline cancel -l team=ml --dry-run"]),
    ("delete", &["towline delete train-x7k2p --purge", "towline delete --state succeeded --older-than 7d"]),
    ("rerun", &["towline rerun train-x7k2p --memory 8Gi -e MODE=slow", "towline rerun sweep-b4n6q --failed"]),
    ("fetch", &["name=$(towline submit --image app:v2 --fetch out -- ./train)", "towline fetch $name results"]),
    ("shell", &["towline shell --image python:3.12 --gpu 1 --send src"]),
    ("exec", &["towline exec train-x7k2p -- nvidia-smi", "towline exec -it sweep-b4n6q --index 7 -- sh"]),
    ("cp", &["towline cp train-x7k2p:out/model.pt .", "towline cp config.yaml train-x7k2p:/etc/app/"]),
    ("port-forward", &["towline port-forward train-x7k2p 6006", "towline port-forward train-x7k2p 8080:80"]),
    ("top", &["towline top", "towline top train-x7k2p -o json"]),
    ("warm", &["towline warm list", "towline warm stop", "towline warm stop warm-x7k2p"]),
    (
        "serve",
        &[
            "towline serve",
            "towline serve --listen 0.0.0.0:8443 --tls-cert cert.pem --tls-key key.pem",
            "towline serve --database postgres://db/towline --log-store s3://bucket/logs",
        ],
    ),
    (
        "token",
        &[
            "export TOWLINE_SERVICE=https://towline.example.com TOWLINE_TOKEN=ADMIN_TOKEN",
            "towline token create ana --role submit --namespaces ml,etl",
            "towline token revoke ana",
        ],
    ),
    ("doctor", &["towline doctor -n ml", "towline doctor --role | kubectl apply -n ml -f -"]),
    ("prune", &["towline prune --older-than 7d --dry-run"]),
    ("config", &["towline config", "towline config --profile gpu -o json"]),
    (
        "completions",
        &[
            "echo 'source <(towline completions bash)' >>~/.bashrc",
            "echo 'source <(towline completions zsh)' >>~/.zshrc",
        ],
    ),
    ("man", &["towline man | man -l -", "towline man ~/.local/share/man/man1"]),
];

/// Puts examples at the top of the program's help, and of each command's.
pub fn add_to(program: Command) -> Command {
    let program = with_examples(program, PROGRAM_EXAMPLES);
    program.mut_subcommands(|command| match COMMAND_EXAMPLES.iter().find(|(name, _)| *name == command.get_name()) {
        Some((_, examples)) => with_examples(command, examples),
        None => command,
    })
}

fn with_examples(command: Command, examples: &[&str]) -> Command {
    command.before_help(format!("Examples:\n  {}", examples.join("\n  ")))
}
