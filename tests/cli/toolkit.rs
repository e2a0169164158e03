//! Real sources through the real NVRTC and nvcc, and then to the fake driver.
//!
//! These tests are ignored unless asked for, since they need a CUDA toolkit in `TEST_CUDA_HOME`.

use crate::sandbox::Sandbox;

const KERNEL: &str = "__global__ void work(float* data) { data[threadIdx.x] = 1; }\n";
const LAUNCHER: &str =
    "#include <vector>\nvoid launch(std::vector<float*> all) { work<<<1, 32>>>(all[0]); }\n";

fn project(source: &str, settings: &str) -> Sandbox {
    let toolkit = std::env::var("TEST_CUDA_HOME").expect("TEST_CUDA_HOME names a toolkit");
    let sandbox = Sandbox::new().env("CUDA_HOME", &toolkit);
    let entry = if settings.contains("entry") {
        ""
    } else {
        "entry = 'work'"
    };
    sandbox.write("src/k.cu", source).config(&format!(
        "[[benchmark]]\nname = 'k'\n[benchmark.kernel]\nfile = 'src/k.cu'\ngrid = 100\nblock = 32\n\
         args = [{{ buffer = 'f32', len = 32 }}]\n{entry}\n{settings}"
    ));
    sandbox
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn ordinary_device_code_compiles_with_either_compiler() {
    let headers = "#include <cstdint>\n#include <stdio.h>\n#include <cassert>\n#include <cuda/std/cstdint>\n\
        #include <cuda_fp16.h>\n#include <cooperative_groups.h>\n\
        __global__ void work(std::uint32_t* data) { assert(data); if (uint64_t(*data)) printf(\"set\"); }";
    let wgmma = "__global__ void work(float*) { asm volatile(\"wgmma.fence.sync.aligned;\"); }";
    let concepts = "template <class U> concept Small = sizeof(U) <= 4;\n\
        namespace { template <Small U, int N> __global__ void work(U* data) { *data = T(N); } }";
    for compiler in ["nvrtc", "nvcc"] {
        for (source, settings) in [
            (headers, ""),
            (wgmma, ""),
            (
                concepts,
                "options = ['-std=c++20']\nentry = 'work<float, 3>'\ndefines.T = 'float'",
            ),
            (
                KERNEL,
                "options = ['--use_fast_math', '-maxrregcount=32']\narch = 'compute_80'",
            ),
        ] {
            let sandbox = project(source, &format!("compiler = '{compiler}'\n{settings}"));
            sandbox.run("rebaseline --runs 1").exits(0);
        }
        let sandbox = project(wgmma, &format!("compiler = '{compiler}'\narch = 'sm_90'"));
        sandbox
            .check("")
            .exits(3)
            .says("does not compile")
            .says("wgmma");
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_file_with_its_launcher_goes_to_nvcc() {
    let source = format!("{KERNEL}{LAUNCHER}");
    project(&source, "").run("rebaseline --runs 1").exits(0);
    project(&source, "compiler = 'nvrtc'")
        .check("")
        .exits(3)
        .says("does not compile");
    project(&source, "entry = 'absent'")
        .check("")
        .exits(3)
        .says("\"absent\" is undefined");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn an_edit_to_a_header_that_an_option_finds_is_compiled() {
    let sandbox = project(
        &format!("#include <mine.h>\n{KERNEL}"),
        "options = ['-Iheaders']",
    );
    sandbox
        .write("headers/mine.h", "")
        .run("rebaseline --runs 1")
        .exits(0);
    sandbox
        .write("headers/mine.h", "#error spoilt")
        .check("")
        .exits(3)
        .says("spoilt");
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_pair_gets_one_compiler_or_a_warning() {
    let sandbox = project(KERNEL, "");
    sandbox.commit();
    sandbox.write("src/k.cu", format!("{KERNEL}{LAUNCHER}"));
    let together = sandbox.check("--against HEAD").exits(0).json();
    assert_eq!(
        (&together["results"][0]["compiler"], &together["warnings"]),
        (&"nvcc".into(), &serde_json::json!([]))
    );
    sandbox.config(&format!(
        "env.APART = '1'\n{}",
        sandbox.read("perf-gate.toml")
    ));
    sandbox
        .check("--against HEAD")
        .exits(0)
        .says("but the base by nvrtc");
}
