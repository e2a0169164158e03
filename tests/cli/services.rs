//! Servers that perf-gate starts, resets and stops.

use std::net::TcpListener;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::sandbox::{Sandbox, eventually};

/// It copies its side's time to where clients find it, starts a worker that detaches, and says when it is ready.
const SERVER: &str = r#"echo "start $PERF_GATE_SIDE $1" >> $LOG; cp ms $HOME/served
(setsid sleep 60 & echo $! > $HOME/worker)
echo $$ > $HOME/server; printf 'loading\n\033[32mlistening\033[0m on %s\n' $PORT
exec sleep 60"#;
const CLIENT: &str = r#"echo "client $*" >> $LOG
echo '{"unit": "ms", "value": '$(cat $HOME/served)'}'"#;

fn project(service: &str, benchmark: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("server.sh", SERVER)
        .write("client.sh", CLIENT)
        .ms(100.0);
    sandbox.config(&format!(
        "env.LOG = '{{head}}/log'
        [[service]]
        name = 'engine'
        start = 'exec sh server.sh {{model}}'
        env.PORT = '{{port}}'
        {service}
        [[benchmark]]
        name = 'serve'
        service = 'engine'
        command = 'sh client.sh {{batch}}'
        axes = {{ model = ['8b', '70b'], batch = [1, 8] }}
        {benchmark}"
    ));
    sandbox
}

const READY: &str = r"ready_log = '^listening on \d+$'";

fn log(sandbox: &Sandbox) -> String {
    sandbox.read("log").trim().replace('\n', ", ")
}

fn is_all_gone(sandbox: &Sandbox) -> bool {
    !sandbox.is_alive("home/server") && !sandbox.is_alive("home/worker")
}

#[test]
fn one_start_serves_every_point_that_it_can_and_is_reset_before_each_run() {
    let service = format!(
        "{READY}\nreset = 'kill -0 $(cat $HOME/worker) && echo reset >> $LOG'\nstop = 'echo stop {{model}} >> $LOG'"
    );
    let sandbox = project(&service, "warmup = 1");
    sandbox.run("rebaseline --runs 1").exits(0);
    let clients = "reset, client 1, reset, client 1, reset, client 8, reset, client 8";
    assert_eq!(
        log(&sandbox),
        format!("start head 8b, {clients}, stop 8b, start head 70b, {clients}, stop 70b")
    );
    assert!(is_all_gone(&sandbox));
}

#[test]
fn the_sides_never_share_a_server_and_each_start_counts_once() {
    let sandbox = project(READY, "");
    let alone = "kill -0 $(cat $HOME/server $HOME/worker) && exit 9\n";
    sandbox
        .write("server.sh", format!("{alone}{SERVER}"))
        .commit();
    sandbox.check("--against HEAD").exits(0);
    let starts = sandbox.read("log").matches("start").count();
    assert_eq!(starts, 2 * 2 * 3);

    sandbox.ms(200.0);
    let ran = sandbox.check("--against HEAD").exits(1);
    assert_eq!(ran.first()["runs"], 6);
    assert!(is_all_gone(&sandbox));
}

#[test]
fn a_server_that_runs_the_other_sides_code_fails_the_check() {
    let sandbox = project(READY, "");
    sandbox.write("model.py", "100");
    sandbox.write(
        "server.sh",
        SERVER.replace(
            "cp ms",
            &format!("cp {}", sandbox.path("model.py").display()),
        ),
    );
    sandbox.commit();
    sandbox.write("model.py", "200");
    sandbox
        .check("--against HEAD")
        .exits(3)
        .says("both sides ran the same code");
}

#[test]
fn a_server_that_fails_is_reported_with_the_end_of_its_log() {
    for (server, message) in [
        (
            "echo out of memory >&2; exit 7",
            "exited with code 7 before it was ready\\nout of memory",
        ),
        ("echo done", "exited with code 0 before it was ready\\ndone"),
        (
            "echo loading; exec sleep 60",
            "no line of its output matched `ready_log`\\nloading",
        ),
    ] {
        let limit = if server.contains("sleep") { "2s" } else { "1m" };
        let sandbox = project(&format!("{READY}\nready_timeout = '{limit}'"), "");
        let ran = sandbox
            .write("server.sh", server)
            .check("--filter *=8b")
            .exits(3);
        ran.says("its service engine/model=8b").says(message);
    }
}

#[test]
fn a_client_does_not_wait_for_a_server_that_has_died() {
    let sandbox = project(READY, "");
    sandbox.write(
        "client.sh",
        "kill -SEGV $(cat $HOME/server); exec sleep 600",
    );
    let ran = sandbox.check("").exits(3);
    ran.says("was killed by signal 11 (SIGSEGV) while it served serve/batch=1,model=8b");
    assert!(is_all_gone(&sandbox));
}

#[test]
fn a_start_command_may_leave_its_server_in_the_background() {
    let sandbox = project(READY, "");
    sandbox.config(
        &sandbox
            .read("perf-gate.toml")
            .replace("exec sh server.sh {model}", "sh server.sh {model} &"),
    );
    sandbox.run("rebaseline --runs 1").exits(0);
    assert!(is_all_gone(&sandbox));
}

/// It tells its port, so that the test can answer in its place.
const ANNOUNCING: &str =
    "cp ms $HOME/served; echo $PORT > $HOME/p; mv $HOME/p $HOME/port; exec sleep 60";

fn server_for(sandbox: &Sandbox) -> tiny_http::Server {
    sandbox.wait_for("home/port");
    tiny_http::Server::http(format!("127.0.0.1:{}", sandbox.read("home/port").trim())).unwrap()
}

#[test]
fn a_url_is_polled_until_it_succeeds() {
    let sandbox = project("ready = 'http://127.0.0.1:{port}/health'", "");
    sandbox.write("server.sh", ANNOUNCING);
    let running = sandbox.spawn("rebaseline --runs 1 --filter *=8b");
    let server = server_for(&sandbox);
    for status in [503, 200] {
        let request = server.recv().unwrap();
        assert_eq!(request.url(), "/health");
        assert!(!sandbox.path("log").exists(), "a client ran too early");
        request.respond(tiny_http::Response::empty(status)).unwrap();
    }
    running.wait().exits(0);
}

#[test]
fn a_server_that_is_already_there_is_never_measured() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = project(
        &format!("ready = 'http://{}/'", listener.local_addr().unwrap()),
        "",
    );
    let server = tiny_http::Server::from_listener(listener, None).unwrap();
    let running = sandbox.spawn("check --filter *=8b");
    let request = server.recv().unwrap();
    request.respond(tiny_http::Response::empty(200)).unwrap();
    running
        .wait()
        .exits(3)
        .says("another server already answers");
}

#[test]
fn a_server_is_stopped_when_perf_gate_is_cancelled_or_killed() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let sandbox = project(&format!("{READY}\nstop = 'touch stopped'"), "");
        sandbox.write("client.sh", "touch measuring; exec sleep 60");
        let running = sandbox.spawn("check");
        sandbox.wait_for("measuring");
        running.signal(signal);
        running.wait();
        sandbox.wait_for("stopped");
        eventually("the server's end", || is_all_gone(&sandbox));
    }
}

#[test]
fn a_service_that_cannot_work_is_refused() {
    for (service, message) in [
        ("", "either `ready` or `ready_log`"),
        ("ready = 'localhost:8000'", "needs an http:// URL"),
        ("ready_log = '('", "bad `ready_log`"),
    ] {
        project(service, "").check("").exits(2).says(message);
    }
    let other = "[[benchmark]]\nname = 'b'\ncommand = 'true'\nservice = ";
    let ran = project(READY, &format!("{other}'engine'"))
        .check("")
        .exits(2);
    ran.says("needs the axis `model`");
    let ran = project(READY, &format!("{other}'engin'"))
        .check("")
        .exits(2);
    ran.says("did you mean `engine`");
}

#[test]
fn a_server_that_has_lost_its_marks_is_ended_after_a_kill() {
    let sandbox = project(READY, "env.URL = 'localhost:{port}'");
    let unmarked = SERVER.replace("setsid sleep", "setsid env -i sleep");
    sandbox.write(
        "server.sh",
        unmarked.replace("echo $$", "sleep 0.5; echo $$"),
    );
    sandbox.write(
        "client.sh",
        "echo $URL > url; touch measuring; exec sleep 60",
    );
    let running = sandbox.spawn("check");
    sandbox.wait_for("measuring");
    running.signal(Signal::SIGKILL);
    running.wait();
    eventually("the server's end", || is_all_gone(&sandbox));
    assert!(!sandbox.read("url").contains("{port}"));
}

#[test]
fn a_url_may_take_longer_than_a_moment_to_answer() {
    let sandbox = project("ready = 'http://127.0.0.1:{port}/health'", "");
    sandbox.write("server.sh", ANNOUNCING);
    let running = sandbox.spawn("rebaseline --runs 1 --filter *=8b");
    let server = server_for(&sandbox);
    let request = server.recv().unwrap();
    std::thread::sleep(Duration::from_millis(2500));
    request.respond(tiny_http::Response::empty(200)).unwrap();
    running.wait().exits(0);
}
