//! A side that uses the other side's version of an edited file is refused.

use super::{BUILD, Project, SAME_CODE};

#[test]
fn a_build_that_installs_outside_its_checkout_is_named_every_time() {
    let project = Project::new("build = 'cp src/engine.py $OUT/engine'", "cat $OUT/engine");
    // This leaves a built base in the cache, since both sides install the same file.
    project.check_with("100\n").exits(0);
    for _ in 0..2 {
        let ran = project
            .check_with("200\n")
            .exits(3)
            .says(SAME_CODE)
            .says("The variable OUT");
        assert_eq!(ran.verdicts(), ["failed bench"]);
        assert_eq!(project.read_outside("engine"), "200\n");
    }
}

#[test]
fn a_path_into_the_working_tree_is_named_and_never_called_inherited() {
    let project = Project::new("", "cat $ENGINE").with("ENGINE", "TOP/src/engine.py");
    project.baseline().commit();
    let ran = project
        .check_with("200\n")
        .says(SAME_CODE)
        .says("The variable ENGINE");
    assert!(matches!(ran.code, Some(1 | 3)), "{}", ran.stdout);
}

#[test]
fn a_command_with_an_absolute_path_fails_only_if_that_file_differs() {
    let project = Project::new("", "cat src/engine.py");
    let top = project.path("");
    project
        .config(&format!(
            "[[benchmark]]\nname = 'bench'\ncommand = 'cd {} && sh bench.sh'",
            top.display()
        ))
        .write("notes", "old")
        .commit();
    project
        .write("notes", "new")
        .check("--against HEAD")
        .exits(0);
    project
        .check_with("200\n")
        .exits(3)
        .says(SAME_CODE)
        .says("src/engine.py")
        .says("PERF_GATE_ROOT");
}

#[test]
fn a_build_that_reads_the_working_tree_is_named_every_time() {
    let project = Project::new(
        "build = 'cp $PERF_GATE_HEAD_ROOT/src/engine.py built'",
        "cat built",
    );
    for _ in 0..2 {
        project
            .check_with("200\n")
            .exits(3)
            .says("built, which was made from");
    }
}

#[test]
fn a_bystander_that_touches_the_sides_own_file_is_no_evidence() {
    for bystander in [
        "git describe --always --dirty >&2",
        "cp engine.sh $OUT/backup",
        "chmod +x $WORKSPACE/engine.sh",
    ] {
        let project = Project::new("", &format!("{bystander}; sh $WORKSPACE/engine.sh"))
            .with("WORKSPACE", "TOP/");
        project.write("engine.sh", "echo 100").commit();
        project.write("engine.sh", "echo 200");
        let refusal = project.assert_is_refused(SAME_CODE);
        project.paste_cure(&refusal).against_head().exits(1);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_linter_that_reads_an_edited_script_is_no_excuse_for_loading_a_copy_of_it() {
    let project = |imports: &str| {
        let lint = "python3 -B -c 'open(\"src/engine.py\").read()'";
        let run = format!("PYTHONPATH=$OUT python3 -B -c 'import {imports}; print(engine.MS)'");
        let project = Project::new("", &format!("{lint}; {run}"));
        project.write("src/engine.py", "MS = 100").commit();
        project
    };
    // The outside copy is the head's, the base's, or older than both.
    for ms in [200, 100, 90] {
        let project = project("engine");
        project.write(&project.outside("engine.py"), format!("MS = {ms}"));
        project.check_with("MS = 200").exits(3).says("engine.py");
    }
    // A namesake hides nothing from a process that loads the side's own too.
    let project = project("tool.engine, src.engine as engine");
    project.write(&project.outside("tool/engine.py"), "MS = 0");
    project.check_with("MS = 200").exits(1);
}

#[test]
#[ignore = "needs Python"]
fn a_linter_hides_no_stale_build_and_a_tools_module_is_no_namesake_of_a_packages() {
    let engine = "python3 -B -c 'import src.engine as it; print(it.MS)'";
    let stale = (
        "build = 'test -d built || { mkdir built; cp -r src built; }'",
        format!("{engine} >&2; (cd built; {engine})"),
    );
    let with_tool = ("", format!("python3 -B $OUT/engine.py; {engine}"));
    for (settings, script) in [stale, with_tool] {
        let project = Project::new(settings, &script);
        project
            .write("src/__init__.py", "")
            .write("src/engine.py", "MS = 100")
            .write(&project.outside("engine.py"), "pass")
            .commit();
        project.prepare("mkdir built; cp -r src built");
        project.check_with("MS = 200").exits(1);
    }
}

#[test]
fn an_old_copy_that_both_sides_take_from_the_working_tree_is_named() {
    let project = Project::new("", "cat $OLD/engine.py").with("OLD", "TOP/built");
    project.prepare("cp -r src built");
    project.slow_down().assert_is_refused("built/engine.py");
}

#[test]
fn a_module_that_only_the_head_has_does_not_leak_into_the_base() {
    let project = Project::new("", "python || echo 100")
        .with_venv()
        .with("PYTHONPATH", "TOP/backend");
    project.write("backend/README", "").commit();
    project.write("backend/engine.py", "200").git("add backend");
    let refusal = project.assert_is_refused(r#"PYTHONPATH = "{root}/backend""#);
    project.paste_cure(&refusal).against_head().exits(1);
}

#[test]
fn a_module_that_only_the_base_has_does_not_leak_into_the_head() {
    let project = Project::new("activate = 'cp src/* $SITE'", "sh $SITE/main.sh").with_venv();
    project
        .write(
            "src/main.sh",
            "[ -f $SITE/fast.sh ] && . $SITE/fast.sh || echo 200",
        )
        .write("src/fast.sh", "echo 100")
        .commit();
    project.prepare("cp src/* $SITE; rm src/fast.sh");
    let refusal = project.assert_is_refused("the base's version of src/fast.sh");
    project.paste_cure(&refusal).against_head().exits(1);
}

#[test]
fn an_object_file_that_both_builds_share_is_named() {
    let build = "build = 'mkdir -p $OBJECTS; [ -f $OBJECTS/e.o ] || cc -c -o $OBJECTS/e.o engine.c; cc -o bench main.c $OBJECTS/e.o'";
    let project = Project::in_c(build, "./bench").with("OBJECTS", "OUT/objects");
    let refusal = project
        .slow_down()
        .assert_is_refused("objects/e.o, which was made from");
    project.paste_cure(&refusal).against_head().exits(1);
}

#[test]
fn a_jit_cache_that_the_other_side_fills_is_named() {
    let jit = "mkdir -p $JIT; [ -x $JIT/engine ] || cc -o $JIT/engine main.c engine.c; $JIT/engine";
    let project = Project::in_c("", jit).with("JIT", "OUT/jit");
    let refusal = project.slow_down().assert_is_refused(SAME_CODE);
    project.paste_cure(&refusal).against_head().exits(1);
}

#[test]
fn an_installed_copy_of_an_edited_header_is_named() {
    let project = Project::in_c(BUILD, "./bench").with("CPATH", "OUT/include");
    project
        .write("engine.c", "#include <ms.h>\nint ms(void) { return MS; }")
        .commit();
    project.slow_down().prepare("mkdir $CPATH; cp ms.h $CPATH");
    project.assert_is_refused("include/ms.h, the head's version of ms.h");
}

#[test]
fn a_build_folder_that_remembers_the_working_tree_is_named() {
    let build = "build = '[ -f $OUT/top ] || pwd >$OUT/top; cd $(cat $OUT/top); cc -o $OUT/bench main.c engine.c'";
    let project = Project::in_c(build, "$OUT/bench");
    project
        .slow_down()
        .prepare("pwd >$OUT/top")
        .assert_is_refused(SAME_CODE);
}

#[test]
fn a_submodule_that_was_not_updated_is_named() {
    let project = Project::new("", "sh kernels/engine.sh");
    project.write("kernels/engine.sh", "echo 100");
    project
        .prepare("cd kernels; git init; git add .; git commit -m fast")
        .commit();
    project.write("kernels/engine.sh", "echo 200");
    project.prepare("cd kernels; git commit -am slow").commit();
    project.git("-C kernels checkout --quiet HEAD~1");
    project
        .check("--against HEAD~1")
        .exits(3)
        .says("git submodule update");
    project.git("-C kernels checkout --quiet main");
    project.check("--against HEAD~1").exits(1);
}

#[test]
fn reading_ones_own_library_is_no_excuse_for_loading_the_other_sides() {
    let settings = "build = 'mkdir -p built; cc -shared -fPIC -o built/libengine.so engine.c; cc -o bench main.c -Lbuilt -lengine'
                    activate = 'cp -n built/libengine.so $OUT; cat built/libengine.so | cksum >$OUT/sum'";
    let project = Project::in_c(settings, "read sum <$OUT/sum; LD_LIBRARY_PATH=$OUT ./bench");
    project
        .slow_down()
        .assert_is_refused("libengine.so, which was made from");
}
