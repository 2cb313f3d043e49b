//! Each kind of input that a job can have much of. A test checks the results, and a benchmark their cost.

use super::{Namespace, User, Value, json};

pub struct Input {
    pub name: &'static str,
    /// How many a large job really has.
    pub usual: usize,
    /// Writes this many into the user's folder, and gives the flags of `run` for them.
    pub write: fn(&User, usize) -> String,
    /// What a dry run then prints once for each, at least.
    pub sign: &'static str,
    /// The arguments with which kubectl does the same, if it can. Its stdin is `vars.env`.
    pub kubectl: Option<&'static str>,
}

fn each(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

fn job(name: &str) -> Value {
    Namespace::job(name, json!({"containers": [Namespace::container("main", "true")]}), json!({}))
}

fn env(count: usize, value: &str) -> Value {
    (0..count).map(|number| json!({"name": format!("V{number}"), "value": value})).collect()
}

pub fn write_variables(user: &User, count: usize) -> String {
    user.write("vars.env", each(count, |number| format!("V{number}=sign\n")));
    user.write("job.json", job("one").to_string());
    "-f job.json --env-file vars.env".to_owned()
}

pub fn write_documents(user: &User, count: usize) -> String {
    user.write("jobs.yaml", each(count, |number| format!("---\n{}\n", job(&format!("sign-{number}")))));
    "-f jobs.yaml".to_owned()
}

pub fn write_placeholders(user: &User, count: usize) -> String {
    let mut job = job("one");
    job["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["{{K}}".repeat(count)]);
    user.write("job.json", job.to_string());
    "-f job.json --set K=sign".to_owned()
}

fn write_patch(user: &User, count: usize) -> String {
    let mut job = job("one");
    job["spec"]["template"]["spec"]["containers"][0]["env"] = env(count, "old");
    user.write("job.json", job.to_string());
    let containers = json!([{"name": "main", "env": env(count, "sign")}]);
    user.write("patch.json", json!({"spec": {"template": {"spec": {"containers": containers}}}}).to_string());
    "-f job.json --patch patch.json".to_owned()
}

fn write_setting(user: &User, key: &str, items: String) -> String {
    user.configure(&format!("{key} = [{items}]"));
    "--image busybox".to_owned()
}

pub const INPUTS: [Input; 8] = [
    Input {
        name: "variables",
        usual: 5000,
        write: write_variables,
        sign: "sign",
        kubectl: Some("set env --local -f job.json -e - -o json"),
    },
    Input {
        name: "labels",
        usual: 2000,
        write: |user, count| write_setting(user, "label", each(count, |number| format!("'k{number}=sign',"))),
        sign: "sign",
        kubectl: None,
    },
    Input {
        name: "items in a patch",
        usual: 2000,
        write: write_patch,
        sign: "sign",
        kubectl: Some("patch --local -f job.json --patch-file patch.json -o json"),
    },
    Input { name: "placeholders", usual: 10_000, write: write_placeholders, sign: "sign", kubectl: None },
    Input {
        name: "volumes",
        usual: 1000,
        write: |user, count| write_setting(user, "volume", each(count, |number| format!("'empty:/m{number}',"))),
        sign: "emptyDir",
        kubectl: None,
    },
    Input {
        name: "documents",
        usual: 500,
        write: write_documents,
        sign: "sign-",
        kubectl: Some("label --local -f jobs.yaml a=b -o json"),
    },
    Input {
        name: "indexes",
        usual: 1500,
        write: |_, count| format!("--image busybox --array 0-{}:2 -- true", count * 2),
        sign: ",",
        kubectl: None,
    },
    Input {
        name: "rows of a table",
        usual: 10_000,
        write: |user, count| {
            user.write("tasks.csv", format!("a,b\n{}", each(count, |number| format!("{number},x\n"))));
            "--image busybox --each tasks.csv -- true".to_owned()
        },
        sign: "",
        kubectl: None,
    },
];

/// Input past a limit: what it is, how to write it, and the words of its refusal.
pub type Excess = (&'static str, fn(&User) -> String, &'static str);

pub const EXCESSES: [Excess; 7] = [
    (
        "5,000 Jobs with 30,000 variables",
        |user| {
            write_variables(user, 30_000);
            write_documents(user, 5000) + " --env-file vars.env"
        },
        "limit of 32 MiB",
    ),
    (
        "5,000 Jobs with a patch of 20,000 items",
        |user| {
            write_patch(user, 20_000);
            write_documents(user, 5000) + " --patch patch.json"
        },
        "limit of 32 MiB",
    ),
    (
        "100,000 placeholders with a value of 100 kB",
        |user| write_placeholders(user, 100_000) + &"x".repeat(100_000),
        "limit of 32 MiB",
    ),
    ("a million placeholders", |user| write_placeholders(user, 1_000_000), "more placeholders than the limit"),
    (
        "20,000 documents",
        |user| {
            user.write("many.yaml", "---\nkind: ConfigMap\n".repeat(20_000));
            "-f many.yaml".to_owned()
        },
        "more objects than the limit of 10000",
    ),
    (
        "8 MB of tiny JSON objects",
        |user| {
            user.write("tiny.json", format!("{{\"a\":[{}0]}}", "{\"\":0},".repeat(1_100_000)));
            "-f tiny.json".to_owned()
        },
        "in the JSON than the limit",
    ),
    (
        "10,000 columns for 100,000 rows",
        |user| {
            user.write("wide.csv", each(10_000, |number| format!("c{number},")) + &"\n1".repeat(100_000));
            "--image busybox --each wide.csv -- true".to_owned()
        },
        "more values in the table than the limit",
    ),
];
