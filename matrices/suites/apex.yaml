# apex's L0 tests of its fused kernels, with the variables of its run_rocm.sh.
# Its own runner puts each folder on Python's path, and the tests import their neighbours.
suites:
  apex-optimizers:
    <<: &apex
      component: apex
      gate: {gpus: 1, limit_gpus: true}
      rocm_sdk: true  # it compiles, on first use, any operator that its wheel lacks
      files: [tests/**, version.txt]
      requirements: [expecttest, onnx, onnxscript]
      env: {APEX_TEST_WITH_ROCM: 1, APEX_SKIP_FLAKY_TEST: 1}
      timeout: 2h
    tests: tests/L0/run_optimizers
    args: [-o, "pythonpath=${src}/tests/L0/run_optimizers"]

  apex-layers:
    <<: *apex
    tests: [tests/L0/run_fused_layer_norm, tests/L0/run_fused_dense, tests/L0/run_mlp]
