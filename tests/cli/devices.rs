//! Finding the card and its subtype.

use fake_nvidia::{Gpu, State, code};
use serde_json::Value;

use crate::sandbox::{H100, Sandbox};

fn listed(sandbox: &Sandbox, field: &str) -> Vec<Value> {
    let listing = sandbox.run("device --json -").exits(0).json();
    listing["devices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|device| device[field].clone())
        .collect()
}

const SLICE: &str = "MIG-00000001-0000-0000-0000-000000000000";

fn sliced(n: u32) -> Gpu {
    Gpu {
        slices: vec![
            (SLICE.into(), "1g.10gb".into()),
            (SLICE.replace("01-", "02-"), "3g.40gb".into()),
        ],
        ..Gpu::h100(n)
    }
}

#[test]
fn every_kind_of_card_gets_its_own_key() {
    let card = |pci, name: &str| Gpu {
        pci,
        name: name.into(),
        ..Gpu::h100(0)
    };
    for (gpu, subtype, route) in [
        (Gpu::h100(0), H100, "pci_id"),
        (Gpu::h200(0), "H200", "pci_id"),
        (
            card((0x2331_10DE, 0x1626_10DE), "NVIDIA Graphics Device"),
            "H100_PCIe",
            "pci_id",
        ),
        (
            card((0x2342_10DE, 0x1809_10DE), "NVIDIA GH200"),
            "GH200_480GB",
            "pci_id",
        ),
        (
            card((0x3FFF_10DE, 0), "NVIDIA X900/SXM"),
            "X900_SXM",
            "product_name",
        ),
        (
            card((0x3FFF_10DE, 0), "NVIDIA Graphics Device"),
            "Graphics_Device_3FFF",
            "product_name",
        ),
        (
            Gpu::h200(0).failing("nvmlDeviceGetPciInfo_v3", code::NOT_SUPPORTED),
            "H200",
            "product_name",
        ),
        (
            Gpu {
                virtualization: 2,
                name: "NVIDIA H100XM-20C".into(),
                ..Gpu::h100(0)
            },
            "H100XM_20C",
            "product_name",
        ),
        (
            Gpu {
                virtualization: 2,
                ..Gpu::h100(0)
            },
            "H100_80GB_HBM3_vGPU",
            "product_name",
        ),
        (sliced(0), "H100_80GB_HBM3_MIG_1g.10gb", "pci_id"),
    ] {
        let sandbox = Sandbox::on(&State::with([gpu]));
        assert_eq!(
            (
                &listed(&sandbox, "subtype")[0],
                &listed(&sandbox, "found_by")[0]
            ),
            (&subtype.into(), &route.into())
        );
    }
}

#[test]
fn another_subtypes_baselines_never_apply() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").run("rebaseline").exits(0);
    for gpu in [
        Gpu::h200(0),
        sliced(0),
        Gpu {
            pci: (0x3FFF_10DE, 0),
            ..Gpu::h100(0)
        },
    ] {
        sandbox.fake.set(&State::with([gpu]));
        assert_eq!(
            sandbox
                .check("")
                .exits(3)
                .says("those of H100_80GB_HBM3 do not apply")
                .verdicts(),
            ["new bench"]
        );
    }
    sandbox.check(&format!("--subtype {H100}")).exits(0);
}

#[test]
fn a_card_that_nothing_identifies_needs_a_subtype() {
    let gpu = Gpu {
        name: "NVIDIA GeForce RTX 3080".into(),
        ..Gpu::h100(0)
    };
    let sandbox = Sandbox::on(&State::with([
        gpu.failing("nvmlDeviceGetPciInfo_v3", code::NOT_SUPPORTED)
    ]));
    sandbox
        .bench("", "")
        .baseline()
        .check("")
        .exits(4)
        .says("--subtype");
    sandbox.check("--subtype GeForce_RTX_3080_220A").exits(0);
}

#[test]
fn differences_from_the_baselines_card_are_shown() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").run("rebaseline").exits(0);
    assert_eq!(sandbox.check("").json()["warnings"], serde_json::json!([]));
    sandbox.fake.set(&State::with([Gpu {
        power_limit_mw: 500_000,
        ..Gpu::h100(0)
    }]));
    sandbox
        .run("check")
        .exits(0)
        .says("this card, with power limit 700 W (here 500 W)");
    sandbox.fake.set(&State::with([Gpu::h100(1)]));
    sandbox.run("check").exits(0).says("another card");
}

#[test]
fn the_card_that_is_listed_first_is_the_one_benchmarked() {
    let machine = State::with([Gpu::h200(1), Gpu::h100(0), sliced(2)]);
    let uuid = |n| Gpu::h100(n).uuid;
    for (visible, expected, count) in [
        ("1,0", uuid(1), 2),
        ("0,-1,1", uuid(0), 1),
        ("GPU-ab000001", uuid(1), 1),
        (SLICE, SLICE.into(), 1),
        ("MIG-GPU-ab000002/1/0", SLICE.into(), 1),
    ] {
        let sandbox = Sandbox::on(&machine).env("CUDA_VISIBLE_DEVICES", visible);
        let uuids = listed(&sandbox, "uuid");
        assert_eq!(
            (&uuids[0], uuids.len()),
            (&expected.as_str().into(), count),
            "{visible}"
        );
        let report = sandbox
            .bench("", "printf $CUDA_VISIBLE_DEVICES >seen")
            .baseline()
            .check("")
            .exits(0)
            .json();
        assert_eq!(
            (sandbox.read("seen"), &report["conditions"]["uuid"]),
            (expected, &uuids[0])
        );
    }
    let sandbox = Sandbox::on(&machine).env("CUDA_VISIBLE_DEVICES", "1,0");
    sandbox.bench("", "").baseline();
    for (choice, subtype) in [("0", "H200"), ("1", H100), (&uuid(0), H100)] {
        assert_eq!(
            sandbox.check(&format!("--device {choice}")).exits(0).json()["subtype"],
            subtype
        );
    }
    sandbox
        .check(&format!("--device {SLICE}"))
        .exits(4)
        .says("not a visible GPU");
}

#[test]
fn an_empty_or_ambiguous_choice_never_means_gpu_0() {
    for (visible, cause) in [("", "leaves no GPU"), ("GPU-ab", "matches 2")] {
        let sandbox = Sandbox::on(&State::with([Gpu::h100(0), Gpu::h100(1)]))
            .env("CUDA_VISIBLE_DEVICES", visible);
        sandbox
            .bench("", "touch ran")
            .baseline()
            .check("")
            .exits(4)
            .says(cause);
        assert!(!sandbox.path("ran").exists());
    }
}

#[test]
fn each_broken_driver_has_its_own_message_and_offline_work_goes_on() {
    for (state, cause) in [
        (
            State {
                init_error: code::VERSION_MISMATCH,
                ..State::one_h100()
            },
            "differ in version",
        ),
        (
            State {
                init_error: code::DRIVER_NOT_LOADED,
                ..State::one_h100()
            },
            "not loaded",
        ),
        (State::with([]), "no usable GPU"),
        (
            State::with([Gpu::h100(0).failing("*", code::GPU_IS_LOST), Gpu::h100(1)]),
            "fallen off the bus",
        ),
    ] {
        let sandbox = Sandbox::on(&state);
        assert_eq!(
            sandbox
                .bench("", "")
                .baseline()
                .check("")
                .exits(4)
                .says(cause)
                .json()["outcome"],
            "unfit"
        );
        sandbox.run("device").exits(4).says(cause);
        sandbox.run("rebaseline").exits(4).says(cause);
        sandbox.run("--help").exits(0);
        sandbox
            .results("r.json", &[("bench", 100.0)])
            .check("--results r.json --subtype X")
            .exits(0);
    }
}

#[test]
fn a_library_that_cannot_start_is_no_cpu_machine() {
    let sandbox = Sandbox::new();
    sandbox
        .shell(
            "rm fake/libnvidia-ml.so.1; echo 'int x;' | cc -shared -xc - -o fake/libnvidia-ml.so.1",
        )
        .exits(0);
    sandbox.run("device").exits(4).says("lacks a function");
    sandbox
        .write("fake/libnvidia-ml.so.1", "damaged")
        .run("device")
        .exits(4)
        .says("does not work");
}

#[test]
fn a_denied_card_is_skipped_and_missing_getters_read_as_unknown() {
    let optional = [
        "GetCurrentClocksEventReasons",
        "GetMigMode",
        "GetVirtualizationMode",
        "GetEnforcedPowerLimit",
        "GetComputeRunningProcesses_v3",
    ];
    let old = optional.iter().fold(Gpu::h200(1), |gpu, name| {
        gpu.failing(&format!("nvmlDevice{name}"), code::FUNCTION_NOT_FOUND)
    });
    let sandbox = Sandbox::on(&State::with([
        Gpu::h100(0).failing("*", code::NO_PERMISSION),
        old,
    ]));
    assert_eq!(
        (listed(&sandbox, "subtype"), listed(&sandbox, "other_users")),
        (vec!["H200".into()], vec![Value::Null])
    );
    sandbox.bench("", "").baseline().check("").exits(0);
}

#[test]
fn a_program_that_takes_only_indices_is_told_of_them_and_then_gets_them() {
    let sandbox =
        Sandbox::on(&State::with([Gpu::h100(0), Gpu::h200(1)])).env("CUDA_VISIBLE_DEVICES", "1");
    sandbox.write(
        "engine.sh",
        "case $CUDA_VISIBLE_DEVICES in GPU*) echo \"ValueError: invalid literal for int() with base 10: '$CUDA_VISIBLE_DEVICES'\"; exit 1; esac\n\
         echo $CUDA_DEVICE_ORDER $CUDA_VISIBLE_DEVICES >seen; echo ready; sleep $1",
    );
    let alone = "[[benchmark]]\nname = 'b'\nformat = 'wall'\ncommand = 'sh engine.sh 0'\n";
    let served = "[[benchmark]]\nname = 'b'\nformat = 'wall'\ncommand = 'true'\nservice = 's'\n\
                  [[service]]\nname = 's'\nstart = 'sh engine.sh 60'\nready_log = 'ready'\n";
    for config in [alone, served] {
        sandbox
            .write("seen", "")
            .config(config)
            .run("rebaseline --runs 1")
            .exits(3)
            .says("set `visible_devices = \"index\"`");
        sandbox
            .config(&format!("{config}visible_devices = 'index'"))
            .run("rebaseline --runs 1")
            .exits(0);
        assert_eq!(sandbox.read("seen"), "PCI_BUS_ID 1\n");
    }
}
