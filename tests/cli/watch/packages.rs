//! Dependencies as suspects, with real pip and real wheels.

use super::culprits;
use crate::sandbox::Sandbox;

const NAMES: [&str; 5] = ["alpha", "bravo", "charlie", "delta", "echo"];

/// Writes a wheel whose module has a cost.
const WHEEL: &str = r#"
import sys, zipfile
name, version, cost = sys.argv[1:]
info = f"{name}-{version}.dist-info"
files = {
    f"{name}/__init__.py": f"COST = {cost}",
    f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
    f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}
files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
with zipfile.ZipFile(f"home/wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
    for path, text in files.items():
        wheel.writestr(path, text)
"#;

const BENCHMARK: &str = "
import alpha, bravo, charlie, delta, echo
print('{\"unit\": \"ms\", \"value\": %d}' % sum(it.COST for it in (alpha, bravo, charlie, delta, echo)))
";

/// Publishes a version of each package, in which `slow` costs 60 and the others 20.
fn publish(sandbox: &Sandbox, version: &str, slow: &str) {
    for name in NAMES {
        let cost = if name == slow { 60 } else { 20 };
        sandbox
            .shell(&format!(
                "mkdir -p home/wheels && $PYTHON home/wheel.py {name} {version} {cost}"
            ))
            .exits(0);
    }
}

fn project(config: &str, pin: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let wheels = sandbox.path("home/wheels").display().to_string();
    let python = std::env::var("TEST_PYTHON").unwrap_or("python3".into());
    let sandbox = sandbox
        .env("PYTHON", &python)
        .env("PIP_NO_INDEX", "1")
        .env("PIP_FIND_LINKS", &wheels)
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
    sandbox
        .write("home/wheel.py", WHEEL)
        .write("bench.py", BENCHMARK)
        .write(".gitignore", ".venv");
    sandbox.write(
        "requirements.txt",
        NAMES.map(|it| it.to_owned() + pin).join("\n"),
    );
    sandbox
        .config(&format!("explain = false\n{config}"))
        .commit();
    publish(&sandbox, "1.0", "");
    sandbox
}

/// Each checkout has an environment of its own.
const OWN_ENVIRONMENT: &str = r#"
watch.pin = "$PYTHON -m pip --python .venv install --no-deps {package}=={version}"
[[benchmark]]
name = "sum"
build = "$PYTHON -m venv --without-pip .venv && $PYTHON -m pip --python .venv install -r requirements.txt"
command = ".venv/bin/python bench.py"
"#;

#[test]
#[ignore = "needs Python with pip"]
fn of_five_packages_that_a_commit_bumps_the_slow_one_is_found() {
    let sandbox = project(OWN_ENVIRONMENT, "==1.0");
    publish(&sandbox, "2.0", "delta");
    sandbox
        .shell("sed -i s/1.0/2.0/ requirements.txt && git commit -qam bump")
        .exits(0);
    let night = sandbox.night("", 1);
    assert_eq!(culprits(&night), ["open bump sum +40%"]);
    assert_eq!(
        night["culprits"][0]["package"],
        serde_json::json!({"name": "delta", "good": "1.0", "bad": "2.0"})
    );
    sandbox
        .run("history accept delta --comment needed")
        .exits(0);
    sandbox.night("", 0);
}

#[test]
#[ignore = "needs Python with pip"]
fn a_package_that_moves_with_no_commit_is_put_back_and_confirmed() {
    let sandbox = project(OWN_ENVIRONMENT, "");
    sandbox.night("", 0);
    publish(&sandbox, "2.0", "bravo");
    sandbox.harmless(2);
    let night = sandbox.night("", 1);
    assert_eq!(culprits(&night), ["open bravo sum +40%"]);
    assert!(night["culprits"][0]["commit"].is_null() && night["culprits"][0]["note"].is_null());
    publish(&sandbox, "3.0", "");
    assert_eq!(culprits(&sandbox.night("", 0)), ["fixed bravo sum +40%"]);
}

#[test]
#[ignore = "needs Python with pip"]
fn the_users_own_environment_is_never_changed() {
    let config = r#"
        watch.pin = "$HOME/env/bin/python -m pip install --no-deps {package}=={version}"
        [[benchmark]]
        name = "sum"
        command = "$HOME/env/bin/python bench.py"
    "#;
    let sandbox = project(config, "");
    let upgrade = "home/env/bin/python -m pip install --upgrade -r requirements.txt";
    sandbox
        .shell(&format!("$PYTHON -m venv home/env && {upgrade}"))
        .exits(0);
    sandbox.night("", 0);
    publish(&sandbox, "2.0", "echo");
    sandbox.shell(upgrade).exits(0);
    let night = sandbox.night("", 1);
    assert_eq!(culprits(&night), ["open echo sum +40%"]);
    let again = night["culprits"][0]["reproduce"]
        .as_str()
        .unwrap()
        .replace("perf-gate", "$0");
    sandbox.shell(&again).exits(0).says("REPRODUCED: it is +40");
    sandbox.run("history --max-drift 5%").exits(1);
    assert_eq!(
        sandbox
            .shell("home/env/bin/python -m pip freeze | grep -c ==2.0")
            .stdout,
        "5\n"
    );
}
