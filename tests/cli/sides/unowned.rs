//! Code that belongs to neither side is refused if it may hide an edit.

use std::net::TcpListener;

use super::Project;

const UNOWNED: &str = "which is neither its own nor a third party's";

#[test]
fn code_from_an_earlier_step_is_refused_only_beside_an_edit_that_it_may_hide() {
    let library = "cc -shared -fPIC -o $OUT/libengine.so engine.c";
    let with_library = "build = 'cc -o bench main.c -L$OUT -Wl,-rpath,$OUT -lengine'";
    for (settings, script, earlier) in [
        ("", "engine", "cc -o $OUT/bin/engine main.c engine.c"),
        (
            "",
            "engine",
            "echo echo 100 >$OUT/bin/engine; chmod +x $OUT/bin/engine",
        ),
        ("", "sh $OUT/packed", "echo echo 100 >$OUT/packed"),
        (
            "",
            "$TOP/built/engine",
            "mkdir built; cc -o built/engine main.c engine.c",
        ),
        (with_library, "./bench", library),
        (
            "build = 'mkdir -p built; tar -xzf $OUT/e.tar.gz -C built; cc -o bench main.c built/engine.c'",
            "./bench",
            "tar -czf $OUT/e.tar.gz engine.c ms.h",
        ),
        (
            "build = 'mkdir -p built; gunzip <$OUT/e.tgz | tar -x -C built; cc -o bench main.c built/engine.c'",
            "./bench",
            "tar -czf $OUT/e.tgz engine.c ms.h",
        ),
        (
            "",
            "tar -xf $OUT/e.tar; ./bench",
            "cc -o bench main.c engine.c; tar -cf $OUT/e.tar bench; rm bench",
        ),
        (
            "build = 'cc -o bench main.c $TOP/e.o'",
            "./bench",
            "cc -c -o e.o engine.c",
        ),
        (
            "[checkout]\nlink = ['data']",
            "data/engine",
            "mkdir data; cc -o data/engine main.c engine.c",
        ),
    ] {
        let project = Project::in_c(settings, script)
            .with_bin()
            .with("TOP", "TOP/");
        project.prepare(earlier).write("README.md", "old").commit();
        project.write("README.md", "new").against_head().exits(0);
        project
            .slow_down()
            .assert_is_refused(UNOWNED)
            .says("the edit to ms.h does not reach");
    }
}

#[test]
fn linking_with_a_library_is_no_evidence_that_it_was_loaded() {
    let build = "build = 'mkdir -p built; cc -shared -fPIC -o built/libengine.so engine.c; cc -o bench main.c -Lbuilt -lengine'";
    let project = Project::in_c(build, "./bench").with("LD_LIBRARY_PATH", "OUT/lib:TOP/fake");
    project.prepare("mkdir $OUT/lib; cc -shared -fPIC -o $OUT/lib/libengine.so engine.c");
    project.slow_down().assert_is_refused(UNOWNED);
}

#[test]
fn a_jit_cache_from_before_the_check_is_named_beside_a_build_of_something_else() {
    let jit = "mkdir -p $JIT; [ -x $JIT/engine ] || cc -o $JIT/engine main.c engine.c; ./bench $JIT/engine";
    let project = Project::in_c("build = 'cc -o bench launch.c'", jit).with("JIT", "OUT/jit");
    project
        .write("launch.c", super::innocent::LAUNCHER)
        .commit();
    project.prepare("cc -o bench launch.c; sh bench.sh");
    let refusal = project.slow_down().assert_is_refused(UNOWNED);
    project.paste_cure(&refusal).against_head().exits(1);
}

#[test]
fn shared_allows_a_tool_but_not_the_checkouts_within_its_folder() {
    let project = Project::new("", "launch cat $ENGINE")
        .with_bin()
        .with("ENGINE", "src/engine.py");
    project
        .write("launch.c", super::innocent::LAUNCHER)
        .write("test.c", "old");
    project.prepare("cc -o $OUT/bin/launch launch.c").commit();
    project.write("test.c", "new");
    project.assert_is_refused("shared = [");

    project
        .append(&format!(
            "[checkout]\nshared = [{:?}]",
            std::env::temp_dir()
        ))
        .commit();
    project.write("test.c", "newer").against_head().exits(0);
    let project = project.with("ENGINE", "TOP/src/engine.py");
    project
        .slow_down()
        .assert_is_refused("the head's version of src/engine.py");
}

#[test]
fn a_release_of_the_projects_library_is_not_taken_for_its_build() {
    let build = "build = 'mkdir -p built; cc -shared -fPIC -o built/libengine.so engine.c; cc -o bench main.c -Lbuilt -lengine'";
    let project = Project::in_c(build, "./bench")
        .with_venv()
        .with("LD_LIBRARY_PATH", &format!("OUT/{}:TOP/fake", super::SITE));
    project.prepare(
        "cc -shared -fPIC -o $SITE/libengine.so engine.c; mkdir $SITE/vendor_engine-1.0.dist-info; \
         echo libengine.so,, >$SITE/vendor_engine-1.0.dist-info/RECORD",
    );
    let refusal = project.slow_down().assert_is_refused("in place of its own");
    project.paste_cure(&refusal).against_head().exits(1);
}

/// Connects to the port in its argument, and prints 100.
const CLIENT: &str = r#"#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    struct sockaddr_in to = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to) || puts("100") < 0;
}"#;

/// A project whose client talks to a server that is up already.
fn with_old_server(settings: &str) -> (Project, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let settings = format!("build = 'cc -o bench client.c'\n{settings}");
    let project = Project::new(&settings, &format!("./bench {port}"));
    project.write("client.c", CLIENT).commit();
    (project, listener)
}

#[test]
fn a_server_that_was_up_before_the_check_is_named_unless_it_is_shared() {
    let (project, listener) = with_old_server("");
    let address = listener.local_addr().unwrap();
    project.slow_down().assert_is_refused(&format!(
        "connected to {address}, where a server was already up"
    ));
    let ran = project
        .append(&format!("[checkout]\nshared = ['{address}']"))
        .against_head()
        .exits(0);
    assert_eq!(ran.json()["inputs"][0]["same"], false);
}

#[test]
fn a_services_port_must_be_its_own() {
    let service = "service = 'engine'\n[[service]]\nname = 'engine'\nstart = 'cat src/engine.py; echo up; exec sleep 60'\nready_log = 'up'";
    let (project, listener) = with_old_server(service);
    let words = format!("does not own {}", listener.local_addr().unwrap());
    project.slow_down().assert_is_refused(&words);
    project.baseline().check("").exits(3).says(&words);
}

#[test]
fn a_header_must_reach_the_benchmark_through_all_that_includes_it() {
    let project = Project::in_c(
        "build = 'cc -include ms.h -o bench main.c -L$OUT -Wl,-rpath,$OUT -lengine'",
        "./bench",
    );
    project.prepare("cc -shared -fPIC -o $OUT/libengine.so engine.c");
    project.slow_down().assert_is_refused(UNOWNED);
}

#[test]
fn one_shared_line_covers_a_vendors_prefix() {
    let build = "build = 'cc -include $OUT/include/sdk.h -o bench main.c engine.c $OUT/lib/sdk.o'";
    let project = Project::in_c(build, "./bench");
    project.prepare("cd $OUT; mkdir include lib; echo 'int sdk(void);' >include/sdk.h; cc -c -x c include/sdk.h -o lib/sdk.o");
    project.write("src/engine.py", "unrelated");
    let refusal = project.assert_is_refused(UNOWNED);
    let line = refusal
        .stderr
        .lines()
        .find(|it| it.contains("shared = "))
        .unwrap();
    project
        .append(&line.replace("  |", "[checkout]\n"))
        .against_head()
        .exits(0);
}
