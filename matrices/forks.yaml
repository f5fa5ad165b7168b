# yaml-language-server: $schema=matrix.schema.json
# ROCm/pytorch, and against that very wheel torchaudio, torchvision and apex. docs/forks.md is the manual.
# Each pin's comment gives its evidence. The combination is inferred: it is not known to have been built.
include: [suites/pytorch.yaml, suites/audio.yaml, suites/vision.yaml, suites/apex.yaml]

toolchains:
  manylinux:
    # AMD's builder, from TheRock's workflows: gcc 13, every Python and ccache, but no ROCm.
    image: ghcr.io/rocm/therock_build_manylinux_x86_64@sha256:cf4f6d9909056906e4a1c0bc4c245658a0af4c6a6174082a86adfa2d518b7aeb
    python: /opt/python/${python_tag}-${python_tag}/bin/python
    test_image: {dockerfile: ../docker/no-rocm.Dockerfile, python: python3}  # it has only Python 3.12
    rocm: &rocm
      index: https://repo.amd.com/rocm/whl-multi-arch/
      version: 7.14.0
    versions:
      gcc: [gcc, --version]
      ccache: [ccache, --version]

  msvc:
    builds_on: windows
    executor: host  # as AMD builds, and the only way to a GPU; --executor docker uses the Dockerfile
    dockerfile: ../docker/windows.Dockerfile
    args: {PYTHON: "${python}"}
    setup: msvc
    python: python
    rocm: *rocm
    compiler_cache: {tool: sccache}  # ccache can break AOTriton's build here
    versions:
      python: [python, --version]
      ninja: [ninja, --version]
      sccache: [sccache, --version]

matrix:
  system: [linux, windows]
  gpu: [gfx90a, gfx94X-dcgpu, gfx950-dcgpu, gfx110X-all, gfx1151, gfx120X-all]
  python: ["3.12"]
  exclude:
    - {system: windows, gpu: [gfx90a, gfx94X-dcgpu, gfx950-dcgpu]}

# The labels under test_runner are AMD's. Change them, and those under runner, to your own.
cells:
  - when: {system: linux}
    toolchain: manylinux
    runner: [self-hosted, linux, x64]
  - when: {system: windows}
    toolchain: msvc
    runner: [self-hosted, windows, x64]
    label: audio has no GPU kernels here
  - {when: {gpu: gfx90a}, test_runner: linux-gfx90a-1gpu-ossci-rocm}
  - {when: {gpu: gfx94X-dcgpu}, test_runner: linux-gfx942-1gpu-ccs-csp-ossci-rocm}
  - {when: {gpu: gfx950-dcgpu}, test_runner: linux-gfx950-1gpu-ccs-ossci-rocm}
  - {when: {gpu: gfx110X-all}, test_runner: "${system}-gfx110X-gpu-rocm"}
  - {when: {gpu: gfx1151}, test_runner: "${system}-gfx1151-gpu-rocm"}
  - {when: {gpu: gfx120X-all}, test_runner: "${system}-gfx120X-gpu-rocm"}

components:
  triton:
    recipe: triton
    when: {system: linux}
    source: {pinned_by: torch, repository: https://github.com/ROCm/triton}  # torch names only the commit
    network: true  # its setup.py downloads the LLVM that the commit names, and NVIDIA's tools
    timeout: 3h

  torch:
    recipe: pytorch
    source:
      # Built and tested on Linux in ROCm/TheRock#5526.
      repository: https://github.com/ROCm/pytorch
      branch: release/2.11
      commit: 98563b80a0e35c3a50c789330d894198650d641b
    needs: [triton]
    one_build: &one_build false  # true builds each wheel once for all of a system's GPUs, as AMD does
    queue: ../patches/torch/queue.yaml
    network: true  # CMake fetches AOTriton, for flash attention, at the checksum or commit that the source names
    pass_env: [libuv_ROOT]  # on Windows, for torch.distributed
    memory_per_job: 4G

  audio:
    recipe: torch-extension
    source:
      # The HIP port: the head of pytorch/audio#4180, whose author tested it with torch 2.11.
      repository: https://github.com/ROCm/audio
      branch: main
      commit: 80d6ed4adb85a352811a3258b28087304c8112b6
    needs: [torch]
    one_build: *one_build
    queue: ../patches/audio/queue.yaml
    timeout: 1h
    expect:
      kernels: [iir_cu_kernel, falign_cuda_step_kernel, ComputeAlphasBetasCosts, first_matrix__bitonic_topk_kernel]
    overrides:
      - {when: {backend: cpu}, expect: {kernels: []}}
      # The port is not known to compile on Windows at this commit. As in ROCm/pytorch#3388, Windows takes upstream's
      # v2.11.0, which has no HIP kernels, so audio's GPU suites are neither run nor required there.
      - when: {system: windows}
        source:
          repository: https://github.com/pytorch/audio
          branch: release/2.11
          commit: 34c52a67e8941bbd8e6adaca0eb0b9eabec11d78
        expect: {targets: false}

  vision:
    recipe: torch-extension
    on_request: true
    source: {pinned_by: torch}
    needs: [torch]
    one_build: *one_build
    options: {TORCHVISION_USE_NVJPEG: 0, TORCHVISION_USE_VIDEO_CODEC: 0}
    timeout: 1h
    expect:
      kernels: [nms_kernel_impl, roi_align_forward_kernel_impl]
    overrides:
      - {when: {backend: cpu}, expect: {kernels: []}}

  apex:
    recipe: torch-extension
    on_request: true
    when: {system: linux, backend: rocm}
    source: {pinned_by: torch}
    needs: [torch]
    one_build: *one_build
    # Older branches read the arguments, and newer ones the variables. With neither, the wheel has no kernels.
    setup_args: [--cpp_ext, --cuda_ext]
    env: {APEX_BUILD_CPP_OPS: 1, APEX_BUILD_CUDA_OPS: 1}
    build_requirements: [-r, requirements.txt]
    imports: [apex]
    memory_per_job: 4G
    timeout: 3h

# Beyond the suites that every cell requires.
release:
  require:
    - {suites: torch-full, when: {system: linux, target: gfx942}}
