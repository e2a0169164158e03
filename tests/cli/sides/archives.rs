//! An archive is code only if code comes out of it.

use super::Project;

#[test]
fn an_archive_from_which_only_data_is_unpacked_is_no_code() {
    for unpack in [
        "tar -xzf $OUT/data.tar.gz -C data",
        "gunzip <$OUT/data.tar.gz >data/d.tar; tar -xf data/d.tar -C data",
        "{ gunzip >data/input.txt; } <$OUT/data.tar.gz",
    ] {
        let build = format!("build = 'mkdir -p data; {unpack}; cc -o bench main.c engine.c'");
        let project = Project::in_c(&build, "./bench <data/input.txt");
        project.prepare(
            "cd $OUT; echo 1 >input.txt; echo >make.sh; tar -czf data.tar.gz input.txt make.sh",
        );
        project.write("src/engine.py", "An unrelated edit.");
        project.assert_is_judged();
    }
}

#[test]
fn an_archive_of_data_that_one_build_generates_may_serve_both() {
    let build =
        "build = 'cc -o bench main.c engine.c; test -f $OUT/in.gz || ./bench | gzip >$OUT/in.gz'";
    Project::in_c(build, "gunzip <$OUT/in.gz | ./bench").assert_is_judged();
}

#[test]
#[ignore = "needs Python"]
fn a_build_script_may_not_unpack_the_projects_source_into_a_temporary_folder() {
    let script = "
import os, subprocess, tarfile, tempfile
with tempfile.TemporaryDirectory() as folder:
    tarfile.open(os.environ['OUT'] + '/e.tar').extractall(folder)
    subprocess.run(['cc', '-o', 'bench', 'main.c', folder + '/engine.c'])
";
    let project = Project::in_c("build = 'python3 -B build.py'", "./bench");
    project.write("build.py", script).commit();
    project.prepare("tar -cf $OUT/e.tar engine.c ms.h");
    project.slow_down().assert_is_refused("e.tar");
}

const IMPORT: &str = "python3 -B -c 'import engine; print(engine.MS)'";

fn in_python(settings: &str, run: &str) -> Project {
    let project = Project::new(settings, run);
    project
        .write("src/engine.py", "MS = 100")
        .write("other.py", "")
        .commit();
    project
}

#[test]
#[ignore = "needs Python"]
fn a_zip_file_is_code_if_a_module_comes_out_of_it() {
    for start in [
        "PYTHONPATH=$OUT/packed.zip:src",
        "mkdir -p built; cp $OUT/packed.zip built; PYTHONPATH=built/packed.zip:src",
        "python3 -m zipfile -e $OUT/packed.zip built; PYTHONPATH=built:src",
    ] {
        for (member, code) in [("src/engine.py", 3), ("bench.sh", 1)] {
            let project = in_python("", &format!("{start} {IMPORT}"));
            project.prepare(&format!("python3 -m zipfile -c $OUT/packed.zip {member}"));
            project.write("other.py", "# An unrelated edit.");
            project.check_with("MS = 200").exits(code);
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn a_script_that_unpacks_its_own_modules_from_an_outside_tarball_is_refused() {
    let script = "
import os, sys, tarfile, tempfile
with tempfile.TemporaryDirectory() as folder:
    tarfile.open(os.environ['OUT'] + '/e.tar').extractall(folder)
    sys.path.insert(0, folder)
    import engine
    print(engine.MS)
";
    let project = in_python("", "python3 -B unpack.py");
    project.write("unpack.py", script).commit();
    project.prepare("tar -cf $OUT/e.tar -C src engine.py");
    project.check_with("MS = 200").exits(3).says("e.tar");
}

#[test]
#[ignore = "needs Python"]
fn both_builds_may_not_pack_one_outside_archive() {
    for (build, start) in [
        (
            "python3 -m zipfile -c $OUT/e.zip src/engine.py",
            "PYTHONPATH=$OUT/e.zip",
        ),
        (
            "tar -rf $OUT/e.tar src/engine.py",
            "mkdir -p built; tar -xf $OUT/e.tar -C built; PYTHONPATH=built/src",
        ),
    ] {
        in_python(&format!("build = '{build}'"), &format!("{start} {IMPORT}"))
            .check_with("MS = 200")
            .exits(3)
            .says("version of src/engine.py");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_kernel_that_a_script_generates_owes_nothing_to_its_dataset() {
    let script = "
import gzip, os, runpy, subprocess, tempfile
with tempfile.NamedTemporaryFile('w', suffix='.py') as module:
    print('generated = 1', file=module, flush=True)
    runpy.run_path(module.name)
gzip.open(os.environ['OUT'] + '/data.gz').read()
with tempfile.NamedTemporaryFile('w', suffix='.c') as source:
    print('int generated;', file=source, flush=True)
    subprocess.run(f'cc -o bench main.c engine.c {source.name}; ./bench', shell=True)
";
    let project = Project::in_c("", "python3 -B jit.py");
    project.write("jit.py", script).commit();
    project.prepare("echo 1 | gzip >$OUT/data.gz");
    project.write("src/engine.py", "An unrelated edit.");
    project.assert_is_judged();
}
