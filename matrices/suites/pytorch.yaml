# PyTorch's suites: a smoke test, the plans of the changes that the forks carry, and the sets that AMD runs.
suites:
  # `rocm-sdk test`, then one operation through each of the main libraries.
  torch-smoke:
    component: torch
    runner: command
    gate: {gpus: 1, limit_gpus: true}
    files: [version.txt]
    command: [python, "${scripts}/torch_smoke.py", "${reports}/smoke.xml"]
    env:
      MIOPEN_CUSTOM_CACHE_DIR: ${scratch}/miopen
    timeout: 15m

  # CTC loss through MIOpen, pytorch#170749. Its author ran it on gfx942, so only there is a count expected.
  torch-ctc-loss:
    <<: &torch
      component: torch
      gate: {gpus: 1, limit_gpus: true}
      files:
        - test/**
        - tools/**
        - aten/src/ATen/native/*.yaml
        - .ci/docker/requirements-ci.txt
        - pytest.ini
        - version.txt
      requirements: [-r, .ci/docker/requirements-ci.txt]
      env: &environment
        <<: &common-environment
          PYTORCH_TEST_WITH_ROCM: ${is_rocm}
          PYTORCH_TESTING_DEVICE_ONLY_FOR: cuda
          OPENBLAS_NUM_THREADS: 1
          MIOPEN_CUSTOM_CACHE_DIR: ${scratch}/miopen
        PYTORCH_TEST_RUN_EVERYTHING_IN_SERIAL: 1
    tests: test/test_nn.py
    args: [-k, test_ctc_loss_cudnn]
    expect:
      - {passes: 2, when: {target: gfx942}}

  # Far from that change, but broken by it on the way.
  torch-ctc-decomp:
    <<: *torch
    tests: test/test_decomp.py
    args: [-k, ctc_loss or test_has_decomposition]

  torch-ctc-overrides:
    <<: *torch
    tests: test/test_overrides.py

  torch-ctc-meta:
    <<: *torch
    tests: test/test_meta.py
    args: [-k, ctc_loss]

  # Grouped GEMM through Composable Kernel, pytorch#166334. Without the variable, the tests pass on the fallback.
  torch-grouped-gemm-2d-2d:
    <<: &grouped-gemm
      <<: *torch
      when: {system: linux, target: [gfx942, gfx950]}
      gate: {targets: [gfx942, gfx950], limit_gpus: true}
      tests: test/test_matmul_cuda.py
      env: {<<: *environment, ROCM_ALLOW_GROUP_GEMM_CK: 1}
    args: [-k, test_grouped_gemm_2d_2d]
    expect: 24

  torch-grouped-gemm-2d-3d:
    <<: *grouped-gemm
    args: [-k, test_grouped_gemm_2d_3d]
    expect: 24

  torch-grouped-gemm-3d:
    <<: *grouped-gemm
    args: [-k, test_grouped_gemm_3d_3d or test_grouped_gemm_3d_2d]

  torch-quick:
    <<: &as-amd
      <<: *torch
      runner: run_test
      skip_lists:
        # The tag therock-7.14. Later commits have no list for PyTorch 2.11.
        - repository: https://github.com/ROCm/TheRock
          commit: 418cd5f63abb7a604bad5874cd7b2e29334e640f
          folder: external-builds/pytorch/skip_tests
          when: {backend: rocm}
    tests: [test_nn, test_torch, test_cuda, test_unary_ufuncs, test_binary_ufuncs, test_autograd]
    timeout: 3h

  torch-full:
    <<: &long
      <<: *as-amd
      required: false
      gate: {gpus: 1, limit_gpus: true, after: torch-quick}
      rocm_sdk: true  # tests compile extensions
      timeout: 5h
    args: [--exclude-jit-executor, --exclude-distributed-tests, --exclude-quantization-tests]
    exclude:  # these hang or crash, so AMD leaves them out
      - nn/test_convolution
      - inductor/test_max_autotune
      - inductor/test_torchinductor_opinfo_properties
      - inductor/test_compiled_autograd
      - dynamo/test_dynamic_shapes
      - functorch/test_control_flow
    shards: 6

  torch-distributed:
    <<: *long
    when: {system: linux}
    gate: {gpus: 8, limit_gpus: true, after: torch-quick}
    args: [--distributed-tests]
    env: *common-environment
    shards: 3

  # General tests, compiled by Inductor. It needs Triton, which is built only on Linux.
  torch-inductor:
    <<: *long
    when: {system: linux}
    tests: [test_modules, test_ops, test_ops_gradients, test_torch]
    args: [--inductor]
    shards: 2

  # Inductor's own tests call the compiler themselves, so they must run without --inductor.
  torch-inductor-unit:
    <<: *long
    when: {system: linux}
    tests: [inductor/test_torchinductor, inductor/test_torchinductor_opinfo, inductor/test_aot_inductor]
    shards: 2
