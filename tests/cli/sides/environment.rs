//! The variables that lead each side to its own code.

use super::Project;
use crate::sandbox::H100;

#[test]
fn pythonpath_leads_each_side_to_its_own_checkout() {
    Project::new("", "python")
        .with_venv()
        .with("PYTHONPATH", "TOP/src")
        .assert_is_judged();
}

#[test]
fn path_leads_each_side_to_its_own_program() {
    let build = r#"build = 'mkdir -p built; echo "echo $(head -1 src/engine.py)" >built/engine; chmod +x built/engine'"#;
    let path = format!("TOP/built:{}", std::env::var("PATH").unwrap());
    Project::new(build, "engine")
        .with("PATH", &path)
        .assert_is_judged();
}

#[test]
fn ld_library_path_leads_each_side_to_its_own_library() {
    let build = "build = '''mkdir -p built && cc -shared -fPIC -DMS=$(head -1 src/engine.py) lib.c -o built/libengine.so \
                 && cc main.c -Lbuilt -lengine -o built/main'''";
    let project = Project::new(build, "built/main").with("LD_LIBRARY_PATH", "TOP/built:TOP/fake");
    project
        .write("lib.c", "int ms(void) { return MS; }")
        .write(
            "main.c",
            "#include <stdio.h>\nint ms(void);\nint main(void) { printf(\"%d\\n\", ms()); }",
        )
        .commit();
    project.assert_is_judged();
}

#[test]
fn an_editable_install_serves_each_side_its_own_sources() {
    let project = Project::new("", "python").with_venv();
    project.shell("echo $PWD/src >$SITE/engine.pth").exits(0);
    project.assert_is_judged();
}

#[test]
fn each_side_has_its_own_cargo_target_folder() {
    let build = "build = 'mkdir -p $CARGO_TARGET_DIR; cp src/engine.py $CARGO_TARGET_DIR/engine'";
    for target in ["OUT/target", "TOP/built"] {
        Project::new(build, "cat $CARGO_TARGET_DIR/engine")
            .with("CARGO_TARGET_DIR", target)
            .assert_is_judged();
    }
}

#[test]
fn pwd_is_true_for_a_program_that_no_shell_starts() {
    let project = Project::new("build = ['./from-pwd']", "cat built").with("PWD", "TOP/");
    let source = "#include <stdlib.h>\n#include <unistd.h>\n\
                  int main(void) { return chdir(getenv(\"PWD\")) || system(\"cp src/engine.py built\"); }";
    project
        .write("from-pwd.c", source)
        .shell("cc from-pwd.c -o from-pwd")
        .exits(0);
    project.commit();
    project.assert_is_judged();
}

#[test]
fn env_is_filled_in_for_each_side() {
    let settings = r#"env = { SEEN = '{env:SEEN} {side} {subtype} {head} {"a": 1} {env:LIST}' }
        [env]
        SEEN = '{env:FIRST} second'
        LIST = '{env:UNSET}:/lib:{env:EMPTY}'
        ENGINE = '{root}/src/engine.py'"#;
    let project = Project::new(settings, "echo $SEEN >$OUT/$PERF_GATE_SIDE; cat $ENGINE")
        .with("FIRST", "first")
        .with("EMPTY", "");
    project.assert_is_judged();
    let top = project.git("rev-parse --show-toplevel");
    for side in ["head", "base"] {
        assert_eq!(
            project.read_outside(side),
            format!("first second {side} {H100} {top} {{\"a\": 1}} /lib\n")
        );
    }
}

#[test]
fn an_older_commit_gets_only_the_variables_that_tell_the_sides_apart() {
    let project = Project::new("", "cat ${SLOW:-$ENGINE}");
    let config = project.read("perf-gate.toml") + "[env]\nENGINE = '{root}/src/engine.py'\n";
    project.config(&config);
    project.assert_is_judged();
    project
        .write("slow", "200")
        .config(&format!("{config}SLOW = 'slow'"));
    project.check_with("100\n").exits(1);
}

#[test]
fn a_jit_cache_that_is_keyed_by_name_is_each_sides_own_and_is_kept() {
    let jit = "D=$TORCH_EXTENSIONS_DIR; mkdir -p $D; cmp -s ms.h $D/ms.h || \
               { cp ms.h $D; cc -o $D/engine main.c engine.c; echo $PERF_GATE_SIDE >>$OUT/compiled; }; $D/engine";
    let project = Project::in_c("", jit).with("TORCH_EXTENSIONS_DIR", "OUT/extensions");
    project.slow_down();
    for _ in 0..2 {
        project.against_head().exits(1);
    }
    assert_eq!(project.read_outside("compiled").lines().count(), 2);
}

#[test]
fn a_jit_cache_that_is_keyed_by_content_stays_shared() {
    let jit = "E=$TRITON_CACHE_DIR/$(cksum <ms.h | cut -d' ' -f1); \
               [ -x $E ] || { cc -o $E main.c engine.c; echo $PERF_GATE_SIDE >>$OUT/compiled; }; $E";
    let project = Project::in_c("", jit).with("TRITON_CACHE_DIR", "OUT/triton");
    project.prepare("mkdir $OUT/triton; sh bench.sh");
    project
        .write("src/engine.py", "unrelated")
        .against_head()
        .exits(0);
    assert_eq!(project.read_outside("compiled").lines().count(), 1);
    project.assert_is_judged();
}
