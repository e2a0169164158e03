//! `init` in projects that have a harness. `.ci/examples-test` also builds and runs what it writes.

use crate::sandbox::Sandbox;

/// The benchmarks that `init` writes for some files.
fn written(files: &[(&str, &str)]) -> Vec<toml::Value> {
    let sandbox = Sandbox::new();
    for (name, text) in files {
        sandbox.write(name, text);
    }
    sandbox.run("init").exits(0);
    sandbox
        .check("--tag none")
        .exits(3)
        .says("no benchmark was selected");
    let config = sandbox.read("perf-gate.toml");
    assert_eq!(crate::schema::objection(&config), None);
    config.parse::<toml::Table>().unwrap()["benchmark"]
        .as_array()
        .unwrap()
        .clone()
}

fn each(benchmarks: &[toml::Value], key: &str) -> Vec<String> {
    benchmarks
        .iter()
        .map(|it| it[key].as_str().unwrap().into())
        .collect()
}

#[test]
fn cmake_targets_are_found_by_what_they_link() {
    let bench = "add_executable(gemm gemm.cu)\ntarget_link_libraries(gemm\n  PRIVATE core nvbench::main)\n\
        ADD_EXECUTABLE(host h.cpp)\nTARGET_LINK_LIBRARIES(host benchmark::benchmark)\n\
        add_executable(tool t.cpp)\n# target_link_libraries(tool benchmark)\n";
    let top = "option(CORE_BUILD_BENCHMARKS \"Build them\" OFF)\noption(CORE_TESTS \"\" OFF)\nadd_subdirectory(\"my bench\")";
    let found = written(&[
        ("CMakeLists.txt", top),
        ("my bench/CMakeLists.txt", bench),
        ("third_party/x/CMakeLists.txt", bench),
    ]);
    assert_eq!(
        each(&found, "command"),
        [
            "'build/perf-gate/my bench/gemm' --json {output} {cases}",
            "'build/perf-gate/my bench/host' --benchmark_out={output} {cases}"
        ]
    );
    let build = &each(&found, "build")[0];
    assert!(
        build.contains("Release -DCORE_BUILD_BENCHMARKS=ON && ")
            && build.ends_with("--target gemm"),
        "{build}"
    );
}

#[test]
fn pytest_gets_a_venv_for_each_side_and_only_the_files_that_measure() {
    let found = written(&[
        ("pyproject.toml", "[project]\nname = 'x'"),
        (
            "perf/test_ops.py",
            "def test_add(size,\n             benchmark): ...",
        ),
        ("perf/bench_io.py", "def test_read(benchmark: Fixture): ..."),
        ("tests/test_ops.py", "def test_add(my_benchmark): ..."),
    ]);
    assert_eq!(
        found[0]["all_cases"],
        vec!["perf/bench_io.py", "perf/test_ops.py"].into()
    );
    assert!(each(&found, "build")[0].ends_with("pytest-benchmark -e ."));
}

#[test]
fn pytest_gets_the_versions_of_a_lock_file() {
    for (dependencies, end) in [
        (
            "",
            "--reinstall-package x && uv pip install --quiet --python build/perf-gate-venv pytest-benchmark",
        ),
        (
            "[dependency-groups]\nperf = ['pytest-benchmark']",
            "--group perf --reinstall-package x",
        ),
        (
            "optional-dependencies.test = ['pytest-benchmark>4']",
            "--extra test --reinstall-package x",
        ),
    ] {
        let found = written(&[
            ("uv.lock", "version = 1"),
            (
                "x/pyproject.toml",
                &format!("[project]\nname = 'x'\n{dependencies}"),
            ),
            ("x/test_ops.py", "def test_add(benchmark): ..."),
        ]);
        let build = &each(&found, "build")[0];
        assert!(
            build.ends_with(&format!("uv sync --quiet --frozen --project ./x {end}")),
            "{build}"
        );
    }
}

#[test]
fn benchmarks_that_addopts_disables_are_enabled_again() {
    let found = written(&[
        ("pytest.ini", "[pytest]\naddopts = --benchmark-disable"),
        ("test_ops.py", "def test_add(benchmark): ..."),
    ]);
    assert!(each(&found, "command")[0].contains("--benchmark-enable"));
}

#[test]
fn targets_that_cmake_functions_declare_are_found() {
    let helpers = "function(add_gpu name)\n add_executable(${name} ${ARGN})\nendfunction()
        macro(ConfigureBench NAME)\n add_gpu(${NAME}_bench ${ARGN})\n target_link_libraries(${NAME}_bench PRIVATE nvbench::main)\nendmacro()";
    let list = "project(x)\ninclude(cmake/helpers.cmake)\nConfigureBench(sort sort.cu)\nconfigurebench(scan\n a.cu b.cu)\nadd_gpu(tool tool.cu)";
    let found = written(&[("CMakeLists.txt", list), ("cmake/helpers.cmake", helpers)]);
    assert_eq!(each(&found, "name"), ["sort_bench", "scan_bench"]);
}

#[test]
fn each_criterion_target_of_a_workspace_gets_its_own_name() {
    let member = "[dev-dependencies]\ncriterion.workspace = true\n[[bench]]\nname = 'all'\nharness = false\n[[bench]]\nname = 'libtest'";
    let found = written(&[
        ("Cargo.toml", "[workspace]"),
        ("a/Cargo.toml", member),
        ("b/Cargo.toml", member),
    ]);
    assert_eq!(each(&found, "name"), ["all", "all_"]);
    assert_eq!(
        each(&found, "command")[1],
        "cargo bench --quiet --bench all --manifest-path b/Cargo.toml -- {cases}"
    );
}

#[test]
fn a_project_with_no_harness_gets_the_examples() {
    let found = written(&[
        ("CMakeLists.txt", "add_executable(tool t.cpp)"),
        ("Cargo.toml", "not TOML"),
    ]);
    assert_eq!(each(&found, "name"), ["example", "triad"]);
}

#[test]
fn projects_in_subfolders_are_built_from_their_own_tops() {
    let target = "add_executable(b b.cpp)\ntarget_link_libraries(b benchmark::benchmark)\nset_target_properties(b PROPERTIES OUTPUT_NAME bench)";
    let test = "def test_add(benchmark): ...";
    let found = written(&[
        (
            "cpp/CMakeLists.txt",
            "project(x)\noption(X_DISABLE_BENCHMARKS \"\" OFF)\nadd_subdirectory(inner)",
        ),
        ("cpp/inner/CMakeLists.txt", target),
        ("cpp/alone/CMakeLists.txt", &format!("project(y)\n{target}")),
        ("python/pyproject.toml", "[project]"),
        ("python/tests/test_a.py", test),
        ("python/tests/perf/test_b.py", test),
    ]);
    let builds = each(&found, "build");
    assert!(
        builds[0].starts_with("cmake -S ./cpp/alone -B build/perf-gate/cpp/alone "),
        "{builds:?}"
    );
    assert!(
        builds[1]
            .starts_with("cmake -S ./cpp -B build/perf-gate/cpp -DCMAKE_BUILD_TYPE=Release && "),
        "{builds:?}"
    );
    assert!(each(&found, "command")[1].starts_with("build/perf-gate/cpp/inner/bench "));
    assert!(builds[2].ends_with(" -e ./python"), "{builds:?}");
    assert_eq!(found[2]["all_cases"], vec!["python/tests"].into());
}
