//! A build is reused for as long as what it read stays the same.

use super::{BUILD, Project, with_a_folder_for_each_side};

#[test]
fn a_cached_base_is_built_again_if_its_output_was_replaced_or_removed() {
    let project = with_a_folder_for_each_side();
    project.write("src/engine.py", "200\n").commit();
    project.check("--against HEAD~1").exits(1);
    project.check("--against HEAD").exits(0);
    project.check("--against HEAD~1").exits(1);
    project.shell("rm $OUT/base/engine").exits(0);
    project.check("--against HEAD~1").exits(1);
}

#[test]
fn bisect_builds_a_commit_for_each_side_that_it_takes() {
    let project = with_a_folder_for_each_side();
    // The third commit is first a head, and then the base against which the culprit is confirmed.
    let commits =
        ["100", "100", "110", "200", "200"].map(|ms| project.write("src/engine.py", ms).commit());
    let found = project
        .run(&format!("bisect --good {} --bad main --json -", commits[0]))
        .exits(0)
        .json();
    let change = found["change"].as_f64().unwrap();
    assert!((change - 90.0 / 110.0).abs() < 0.01, "{found}");
}

/// The change is to a README. After `upgrade`, both sides take 200 ms, so the base must be built again.
#[track_caller]
fn assert_base_follows(project: Project, upgrade: impl FnOnce(Project) -> Project) {
    project.write("README.md", "old").commit();
    project.write("README.md", "new");
    for _ in 0..2 {
        assert_eq!(project.against_head().exits(0).first()["base"], 0.1);
    }
    assert_eq!(project.read_outside("builds"), "base\nhead\nhead\n");
    assert_eq!(
        upgrade(project).against_head().exits(0).first()["base"],
        0.2
    );
}

/// A project whose build runs a line, and notes its side in `$OUT/builds`.
fn built_by(line: &str) -> Project {
    Project::in_c(
        &format!("build = 'echo $PERF_GATE_SIDE >>$OUT/builds; {line}'"),
        "./bench",
    )
}

fn after(line: &str) -> impl FnOnce(Project) -> Project {
    move |project| {
        project.prepare(line);
        project
    }
}

#[test]
fn the_base_follows_a_compiler_that_is_upgraded_or_shadowed() {
    let compiler = |ms, file| {
        format!("printf '#!/bin/sh\\nexec cc -DTUNED={ms} \"$@\"' >{file}; chmod +x {file}")
    };
    for upgraded in ["$OUT/bin/clang", "$OUT/first/clang"] {
        let path = format!("OUT/first:OUT/bin:{}", std::env::var("PATH").unwrap());
        let project = built_by("clang -o bench main.c engine.c").with("PATH", &path);
        project.write("ms.h", "#define MS TUNED");
        project
            .prepare("mkdir $OUT/first $OUT/bin")
            .prepare(&compiler(100, "$OUT/bin/clang"));
        assert_base_follows(project, after(&compiler(200, upgraded)));
    }
}

#[test]
fn the_base_follows_a_header_that_changes_or_appears_earlier_on_the_search_path() {
    for folder in ["sdk", "first"] {
        let project = built_by("cc -I$OUT/first -I$OUT/sdk -o bench main.c engine.c");
        project.write("ms.h", "#include <tiles.h>");
        project.prepare("mkdir $OUT/first $OUT/sdk; echo '#define MS 100' >$OUT/sdk/tiles.h");
        assert_base_follows(
            project,
            after(&format!("echo '#define MS 200' >$OUT/{folder}/tiles.h")),
        );
    }
}

#[test]
fn the_base_follows_a_variable_that_its_build_names() {
    let project = built_by("sh build.sh")
        .with("CHECKS", "100")
        .with("JOB", "1");
    project
        .write("build.sh", "cc -DCHECKS=$CHECKS -o bench main.c engine.c")
        .write("ms.h", "#define MS CHECKS");
    assert_base_follows(project, |project| {
        let project = project.with("JOB", "2");
        project.against_head().exits(0);
        assert_eq!(project.read_outside("builds").matches("base").count(), 1);
        project.with("CHECKS", "200")
    });
}

#[test]
fn the_base_follows_linked_files_that_change_or_are_added() {
    for upgrade in ["head -c 200 /dev/zero >data/a", "cp data/a data/b"] {
        let project = built_by("cc -DSIZE=$(cat data/* | wc -c) -o bench main.c engine.c");
        project
            .append("[checkout]\nlink = ['data']")
            .write("ms.h", "#define MS SIZE");
        project.write("data/a", [0; 100]);
        assert_base_follows(project, after(upgrade));
    }
}

#[test]
fn the_base_follows_a_dependency_that_resolves_to_a_new_release() {
    let install = "V=$(ls $OUT/index | tail -1); S=built/lib/python3.12/site-packages; rm -rf $S; \
                   mkdir -p $S/kernels-$V.dist-info; cp $OUT/index/$V $S/kernels.py; \
                   echo kernels.py,, >$S/kernels-$V.dist-info/RECORD";
    let settings = format!("build = '{install}'");
    let project = Project::new(
        &settings,
        "sh built/lib/python3.12/site-packages/kernels.py",
    );
    project.write("README.md", "old").commit();
    project.write("README.md", "new");
    for (version, seconds) in [(1, 0.1), (2, 0.2)] {
        project.write(
            &project.outside(&format!("index/{version}.0")),
            format!("echo {version}00"),
        );
        assert_eq!(project.against_head().exits(0).first()["base"], seconds);
    }
}

#[test]
fn a_stale_build_of_the_working_tree_is_made_afresh_in_a_checkout() {
    let project = Project::in_c(
        "build = '[ bench -nt engine.c ] || cc -o bench main.c engine.c'",
        "./bench",
    );
    project.prepare("touch -d yesterday engine.c; cc -o bench main.c engine.c");
    project
        .slow_down()
        .against_head()
        .exits(1)
        .says("the head was built afresh");
    assert_eq!(project.shell("./bench").stdout, "100\n");
}

#[test]
fn the_checkouts_of_workspaces_that_are_gone_are_evicted() {
    let project = Project::in_c(BUILD, "./bench").with("PERF_GATE_CACHE_DIR", "OUT/cache");
    let job = |name| {
        let clone = format!("git clone -q . $OUT/{name} && cd $OUT/{name}");
        project.prepare(&format!(
            "{clone} && $0 check --against HEAD && rm -rf $OUT/{name}"
        ));
        project
            .shell("find $OUT/cache -name bench")
            .stdout
            .lines()
            .count()
    };
    assert_eq!(["a", "b", "c", "d", "e"].map(job), [1, 2, 3, 4, 4]);
    project.prepare("find $OUT/cache -exec touch -d '8 days ago' {} +");
    assert_eq!(job("f"), 1);
}

#[test]
fn options_that_only_the_working_trees_cmake_cache_has_do_not_count() {
    let configure =
        "mkdir -p built; [ -f built/CMakeCache.txt ] || echo SCALE:STRING=1 >built/CMakeCache.txt";
    let compile = "cc -DSCALE=$(cut -d= -f2 built/CMakeCache.txt) -o bench main.c engine.c";
    let project = Project::in_c(&format!("build = '{configure}; {compile}'"), "./bench");
    project
        .write(
            "engine.c",
            "#include \"ms.h\"\nint ms(void) { return MS / SCALE; }",
        )
        .commit();
    project.write("built/CMakeCache.txt", "SCALE:STRING=2\n");
    project.assert_is_judged();
}
