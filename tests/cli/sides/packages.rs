//! Python distributions: whose they are, whether they agree with a pin, and how they differ.

use serde_json::json;

use super::{BUILD, Project, SITE};

#[test]
fn a_package_that_was_installed_beforehand_is_named() {
    // The installed copy is the head's, the base's, or older than both.
    for installed in ["200\n", "100\n", "90\n"] {
        let project = Project::new("", "python").with_venv();
        let file = |name: &str| project.outside(&format!("{SITE}/{name}"));
        let top = project.git("rev-parse --show-toplevel");
        project
            .write(&file("engine.py"), installed)
            .write(&file("engine-1.dist-info/RECORD"), "engine.py,,\n")
            .write(
                &file("engine-1.dist-info/direct_url.json"),
                format!(r#"{{"url": "file://{top}"}}"#),
            );
        project
            .check_with("200\n")
            .exits(3)
            .says("the same code")
            .says("site-packages/engine.py")
            .says("activate");
    }
}

/// Installs the release of `kernels` that its argument names. Release N takes N times 100 ms.
const INSTALL: &str = "rm -rf $SITE/kernels*; mkdir $SITE/kernels-$1.dist-info
echo kernels.sh,, >$SITE/kernels-$1.dist-info/RECORD; echo echo ${1%.*}00 >$SITE/kernels.sh";

fn with_kernels(settings: &str) -> Project {
    let project = Project::new(settings, "sh $SITE/kernels.sh").with_venv();
    project.write("install.sh", INSTALL);
    project.prepare("sh install.sh 1.0");
    project
}

#[test]
fn a_release_of_the_project_itself_is_not_third_party() {
    let project = with_kernels("");
    project
        .write("pyproject.toml", "[project]\nname = 'other'")
        .commit();
    project.slow_down().against_head().exits(0);
    project
        .write("pyproject.toml", "[project]\nname = 'Kernels'")
        .commit();
    project.write("src/engine.py", "300");
    project.assert_is_refused(r#"activate = "pip install .""#);
}

#[test]
fn a_side_must_have_the_version_that_its_own_pin_asks_for() {
    for (file, text) in [
        ("requirements.txt", "kernels==VERSION"),
        (
            "pyproject.toml",
            "[project]\nname = 'engine'\ndependencies = ['kernels>=VERSION']",
        ),
        (
            "uv.lock",
            "[[package]]\nname = 'kernels'\nversion = 'VERSION'",
        ),
    ] {
        let project = with_kernels("");
        project.write(file, text.replace("VERSION", "1.0")).commit();
        project.write(file, text.replace("VERSION", "2.0"));
        project.assert_is_refused(&format!(
            "the head loaded kernels 1.0, but its {file} asks for"
        ));
    }
}

#[test]
fn a_pin_of_a_package_that_no_run_loads_is_no_fault() {
    let project = with_kernels("");
    project
        .write("requirements.txt", "kernels==1.0\nsphinx==7")
        .commit();
    project.write("requirements.txt", "kernels==1.0\nsphinx==8");
    project.against_head().exits(0);
}

#[test]
fn a_regression_names_the_packages_that_differ() {
    let project = with_kernels("activate = 'sh install.sh $(cut -d= -f3 requirements.txt)'");
    project.write("requirements.txt", "kernels==1.0").commit();
    project.write("requirements.txt", "kernels==2.0");
    let ran = project
        .against_head()
        .exits(1)
        .says("`kernels` went from 1.0 to 2.0");
    let packages = json!([{"name": "kernels", "base": "1.0", "head": "2.0"}]);
    assert_eq!(
        ran.json()["inputs"],
        json!([{"benchmark": "bench", "same": false, "packages": packages}])
    );
}

#[test]
fn a_library_that_only_one_side_loads_is_listed() {
    let project = Project::in_c(BUILD, "./bench");
    let config = project.read("perf-gate.toml");
    project.config(&config.replace("engine.c", "engine.c -Wl,--no-as-needed -lm"));
    let package = project.against_head().exits(0).json()["inputs"][0]["packages"][0].take();
    assert!(
        package["name"].as_str().unwrap().starts_with("libm"),
        "{package}"
    );
    assert!(
        package["base"].is_null() && package["head"].is_string(),
        "{package}"
    );
}

#[test]
fn a_pin_for_another_platform_or_an_example_is_no_fault() {
    for (file, text) in [
        ("requirements.txt", "kernels==N; sys_platform == 'win32'"),
        ("examples/requirements.txt", "kernels<=N"),
    ] {
        let project = with_kernels("");
        project.write(file, text.replace('N', "2")).commit();
        project
            .write(file, text.replace('N', "0.5"))
            .against_head()
            .exits(0);
    }
}
