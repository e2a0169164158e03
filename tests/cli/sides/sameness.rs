//! Where both sides ran the same bytes, one pair is enough.

use super::Project;

/// Whether the check took the sides for the same, and how many pairs it ran.
fn outcome(project: &Project) -> (bool, u64) {
    let report = project.against_head().exits(0).json();
    let runs = &report["results"][0]["runs"];
    (report["inputs"][0]["same"] == true, runs.as_u64().unwrap())
}

/// Its program has the path of its checkout in it, and reads `input`.
fn project(settings: &str) -> Project {
    let build = "build = 'cc -g -Wl,-rpath,$PWD -o bench main.c engine.c'";
    let project = Project::in_c(&format!("{build}\n{settings}"), "./bench <input");
    project
        .write("input", "old")
        .write("test.c", "old")
        .commit();
    project
}

#[test]
fn an_edit_that_changes_no_byte_of_a_run_costs_one_pair() {
    for (file, text) in [
        ("test.c", "new"),
        ("ms.h", "#define MS 100 // A comment.\n"),
    ] {
        let project = project("");
        project.write(file, text);
        assert_eq!(outcome(&project), (true, 1), "{file}");
    }
}

#[test]
fn other_code_data_or_settings_cost_the_usual_pairs() {
    for (file, text) in [("ms.h", "#define MS 101"), ("input", "new")] {
        let project = project("");
        project.write(file, text);
        assert_eq!(outcome(&project), (false, 3), "{file}");
    }
    assert_eq!(outcome(project("").append("env.TILE = '64'")), (false, 3));
}

#[test]
fn min_runs_and_a_test_of_the_noise_get_their_pairs() {
    assert_eq!(outcome(&project("")), (true, 3));
    let project = project("min_runs = 4");
    project.write("test.c", "new");
    assert_eq!(outcome(&project), (true, 4));
}

#[test]
fn a_switch_that_no_process_opens_is_a_difference() {
    for switch in ["rm fast.flag", "ln -sf other link"] {
        let project = Project::new("", "[ -e fast.flag ]; cat link");
        project
            .write("fast.flag", "")
            .write("one", "100")
            .write("other", "101");
        project.prepare("ln -s one link").commit();
        assert_eq!(outcome(project.prepare(switch)), (false, 3), "{switch}");
    }
}
