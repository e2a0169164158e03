//! Nothing that another commit does through `[checkout] link` reaches the user's files.

use std::fs::File;

use super::Project;

/// A project with linked data, whose last commit has these settings and the working tree none.
fn with_old(settings: &str, script: &str) -> Project {
    let project = Project::new(settings, &format!("{script}\ncat src/engine.py"));
    project
        .write("data/weights", "weights")
        .write("data/traces/one", "trace")
        .write("bench.sh", r#"echo '{"unit": "ms", "value": 100}'"#)
        .config("checkout.link = ['data']\n[[benchmark]]\nname = 'bench'\ncommand = 'sh bench.sh'");
    project
}

fn state(project: &Project) -> String {
    let line =
        "find data -type f | sort | xargs stat -c '%n %a %s %y'; cat data/weights data/traces/one";
    project.shell(line).exits(0).stdout
}

#[test]
fn an_old_commit_changes_only_its_own_view_of_linked_files() {
    for line in [
        "rm -rf data/* && echo sample >data/input",
        "echo sample >data/weights && grep -qx sample data/weights",
        "echo more >>data/weights && grep -qx weightsmore data/weights",
        "mv data/traces data/old && cp bench.sh data/weights",
        "sed -i s/w/W/ data/weights && truncate -s 1 data/traces/one",
        "cp -r data $OUT/copy && echo more >>$OUT/copy/weights && rm -r $OUT/copy",
        "chmod 600 data/weights && touch data/traces/one",
        "env -i sh -c \"echo sample >data/weights\"",
    ] {
        for project in [
            with_old(&format!("build = '{line}'"), ""),
            with_old("", &format!("{line} 2>/dev/null")),
        ] {
            let before = state(&project);
            project.against_head().exits(0);
            assert_eq!(state(&project), before, "{line}");
        }
    }
}

#[test]
fn the_path_behind_a_link_is_closed_to_an_old_commit() {
    for line in [
        "rm $(realpath data/weights)",
        "echo sample >$(realpath data/weights)",
        "rm -r $(dirname $(realpath data/traces/one))",
        "mv $(dirname $(realpath data/traces/one)) $OUT/moved",
    ] {
        let project = with_old(&format!("build = '{line}'"), "");
        let before = state(&project);
        project.against_head().exits(3).says("only linked");
        assert_eq!(state(&project), before, "{line}");
    }
}

#[test]
fn a_large_file_is_never_copied() {
    let project = with_old("build = 'echo more >>data/model'", "");
    File::create(project.path("data/model"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    project
        .against_head()
        .exits(3)
        .says("data/model, which is yours and only linked");
    assert_eq!(
        project.path("data/model").metadata().unwrap().len(),
        1 << 30
    );
}

#[test]
#[ignore = "needs busybox-static"]
fn a_static_program_cannot_write_through_a_link() {
    let project = with_old(
        "build = 'busybox sh -c \"echo sample >data/weights; rm -r data/traces\"'",
        "",
    );
    let before = state(&project);
    project.against_head().exits(0);
    assert_eq!(state(&project), before);
}

#[test]
fn a_redirection_by_posix_spawn_does_not_write_through_a_link() {
    let source = r#"#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
int main(void) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "data/weights", O_WRONLY | O_TRUNC, 0);
    return posix_spawnp(0, "echo", &actions, 0, (char *[]){"echo", 0}, (char *[]){0}) || wait(0) < 0;
}"#;
    let project = with_old("build = 'cc -o bench $OUT/spawn.c && ./bench'", "");
    project.write(&project.outside("spawn.c"), source);
    let before = state(&project);
    project.against_head().exits(0);
    assert_eq!(state(&project), before);
}
