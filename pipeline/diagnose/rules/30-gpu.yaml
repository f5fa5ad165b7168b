# Faults of the GPU, its runtime and its libraries.
rules:
  - name: gpu-memory-fault
    kind: gpu-runtime
    text: [Memory access fault by GPU, Memory exception on virtual address, HW Exception by GPU, GPU Hang, GPU core dump,
           "Memory critical error by agent", "amdgpu: GPU reset", "[gfxhub] page fault", "[gfxhub0] ", "amdgpu: sq_intr: error", "NVRM: Xid",
           "amdgpu_job_timedout", "amdgpu: MES failed", "GPU reset begin", VM_L2_PROTECTION_FAULT, "Queue error: ", "HSA exception: ", GPU coredump]

  - name: hsa-error
    kind: gpu-runtime
    text: [HSA_STATUS_ERROR]
    unless: [&source_error '(?:[:(]\d+[:,]\d+\)?|\(\d+\) ?): (?:fatal )?error|undefined (?:reference|symbol)|unresolved external']

  - name: no-code-for-gpu
    kind: gpu-runtime
    summary: nothing was built for this GPU
    text: [hipErrorNoBinaryForGpu, Unable to find code object for all current devices, no kernel image is available,
           invalid device function, hipErrorInvalidDeviceFunction, No compatible code objects found, device kernel image is invalid,
           "Cannot find CO in the bundle", "Cannot find Symbol with name", is not compatible with the device ISA]
    unless: [*source_error]

  - name: no-gpu
    kind: gpu-runtime
    summary: no usable GPU
    text: [No HIP GPUs are available, No CUDA GPUs are available, no ROCm-capable device, no CUDA-capable device, hipErrorNoDevice,
           Found no NVIDIA driver, driver initialization failed, Failed to infer device type, "CUDA unknown error", "Unexpected error from hipGetDeviceCount",
           "Unexpected error from cudaGetDeviceCount", "0 active drivers", "couldn't communicate with the NVIDIA driver", Failed to initialize NVML,
           Unable to open /dev/kfd, ROCk module is NOT loaded, driver version is insufficient]
    unless: [*source_error]
    recoverable: true

  - name: gpu-error
    kind: gpu-runtime
    text: [HIP error, HIP Error, CUDA error, CUDA Error, HIP failure, Cuda failure, HIP runtime error, "ROCm error", "hip error", "Hip error", "HIP API error",
           hipErrorI, hipErrorL, hipErrorU, hipErrorA, hipErrorS, hipErrorNotI, hipErrorNotF, hipErrorF, cudaErrorI, cudaErrorL, cudaErrorU,
           illegal memory access, device-side assert triggered, Device-side assertion, unspecified launch failure, "`, block: [", ": block: ["]
    match: ['(?:HIP|[Hh]ip|CUDA|Cuda|ROCm) (?:runtime |API )?(?:[Ee]rror|failure) ?[:=\d(''"]|HIP error \w|(?:hip|cuda)Error[A-Z]|illegal memory access|assert(?: triggered|ion)|launch failure|thread: \[.*Assertion']
    unless: [*source_error, '^Search for `']
    recoverable: true

  - name: library-log
    kind: gpu-runtime
    role: suspect  # MIOpen logs the exceptions that it catches, and then tries another solver
    text: ["MIOpen(HIP): Error", "MIOpen(OpenCL): Error"]
    unless: ['(?i)Error \[\w*(?:compil|build)|comgr|hiprtc']

  - name: gpu-library
    kind: gpu-runtime
    text: [rocBLAS error, rocblaslt error, hipBLASLt error, MIOpen Error, "MIOpen(HIP): Error", miopenStatus, rocblas_status_,
           BLAS_STATUS_, BLASLT_STATUS_, SPARSE_STATUS_, SOLVER_STATUS_, DNN_STATUS_, RAND_STATUS_,
           HIPFFT_, CUFFT_, NCCL error, NCCL failure, RCCL error, ncclUnhandled, ncclSystemError, ncclInternalError, "cuDNN error", HIPRTC_ERROR,
           Watchdog caught collective operation timeout, Could not initialize Tensile]
    match:
      - '(?:rocBLAS|rocblaslt|hipBLASLt|MIOpen|NCCL|RCCL|cuDNN)(?:\(HIP\):)? [Ee]rror|NCCL failure|nccl\w+Error|Watchdog caught|initialize Tensile|HIPRTC_ERROR'
      - '(?i:error|failed|exception).*(?:miopenStatus[A-Z]|rocblas_status_|\b(?:HIP|CU)[A-Z]+_STATUS_|\b(?:HIP|CU)FFT_[A-Z]+_[A-Z]+)'
    unless: [*source_error, '(?i)status_?success|CMake Error']
    explains: [compile]  # MIOpen and hipRTC compile kernels while the program runs
    recoverable: true

  - name: gpu-unusable
    kind: gpu-runtime
    text: [Torch not compiled with CUDA enabled, "Triton Error [", "Failed to initialize HSA", "hsa api call failure",
           invalid device ordinal, "Cannot find Global Var", "Cannot Find Global Var", "out of resource: shared memory", "Failed to load code object", "hipModuleLoad failed"]
    unless: [*source_error]
    recoverable: true

  - name: gpu-runtime-assertion
    kind: gpu-runtime
    text: [": Assertion `", ": guarantee("]
    match: ['\b(?:hipamd|rocclr|hsa-runtime)/|\b(?:hip|rocr|amd|roc)::|hipSuccess|cudaSuccess|HSA_STATUS_SUCCESS']

  - name: gpu-runtime-log
    kind: gpu-runtime
    role: suspect  # AMD_LOG_LEVEL's errors, many of which the runtime outlives
    text: [":0:roc", ":0:hip_", ":1:roc", ":1:hip_", ":1:dev", ":1:pal"]
    match: ['^:[01]:\S+\.cpp *:\d+ *: \d+ us: ']
    explains: [test-crash]
