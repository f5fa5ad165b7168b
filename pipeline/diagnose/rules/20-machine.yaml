# Memory, disk, network, path length and time. These come early, since any tool may be the one to report them.
rules:
  - name: gpu-out-of-memory
    kind: gpu-runtime
    summary: the GPU is out of memory
    text: [HIP out of memory, CUDA out of memory, "HIP error: out of memory", "CUDA error: out of memory",
           hipErrorOutOfMemory, cudaErrorMemoryAllocation]
    unless: ['\d\)?: error|undefined (?:reference|symbol)']
    recoverable: true

  - name: device-memory
    kind: gpu-runtime
    summary: the GPU is out of memory
    any_case: true
    text: [out of memory, memory exhausted, not enough memory, insufficient memory, memory allocation fail, allocation failed, failed to allocate,
           unable to allocate, cannot allocate, "can't allocate", free memory on device, gpu memory, device memory, outofmemory, out_of_memory,
           out_of_device_memory, no available memory for the cache]
    match:
      - '(?i)(?:\b(?:GPUs?|VRAM|HBM|CUDA|HIP|ROCm|HSA|XPU)\b|\b(?:hip|cuda)\w*(?:Malloc|Alloc)|on (?:the )?device|device memory)[^/]*(?:out.of.memory|exhausted|not enough|insufficient|allocation fail|to allocate)'
      - '(?i)(?:out.?of.?memory|exhausted|not enough|insufficient|allocation fail|(?:failed to|unable to|cannot|can''t) allocate|no available memory)[^/]*(?:\b(?:GPUs?|VRAM|HBM|CUDA|HIP)\b|\bgpu_|on (?:the )?device|device memory)'
      - '(?i)free memory on device.*less than|out_of_device_memory|RESOURCE.?EXHAUSTED.*out of memory|torch\.(?:cuda\.)?OutOfMemoryError'
    unless: ['\d\)?: (?:fatal )?error|undefined (?:reference|symbol)|LLVM ERROR|DefaultCPUAllocator|^(?:nvcc|ptxas|hipcc|clang)|^-- ']
    recoverable: true

  - name: killed
    kind: infrastructure
    summary: out of memory (the process was killed)
    text: [Killed, "signal 9", SIGKILL, Getötet, 已杀死, Processus arrêté]
    match:
      - 'Killed signal terminated|(?:unable to execute command|internal compiler error|fatal error|Exit status): .*(?:Killed|Getötet|已杀死|Processus arrêté)'
      - '已杀死.*cc1|Signal Getötet|(?:terminated|died|killed|exited|failed|Terminated) (?:with|by|due to|from) (?:signal:? )?(?:9\b|<?(?:Signals\.)?SIGKILL)|signal: 9, SIGKILL'
      - '(?:^|\d +|\] |: )(?:Killed|Getötet|已杀死|Processus arrêté)(?:$|  +\S|: 9)|Killed process \d+|Subprocess killed|\d+ Killed |\*\*\* .*Killed$'
    explains: &after_exhaustion [compiler-crash, assembler, bad-object, linker-crash, generated-step, cmake-error]

  - name: out-of-memory
    kind: infrastructure
    summary: out of memory
    any_case: true
    text: [out of memory, cannot allocate memory, memory exhausted, "std::bad_alloc", out of heap space, oomkilled, oom-kill,
           paging file is too small, not enough memory, insufficient memory, memory allocation failure, "can't allocate memory",
           error C1060, error C1076, error C1002, error C3859, error LNK1102, "[WinError 1455]", "allocation failed",
           OOM killer, not enough space to allocate, not enough storage is available, "resource exhausted: out of", 内存不足, 页面文件太小]
    unless: ['static TLS block', 'Buffer allocation failed', 'HSA_STATUS|hip[A-Z]|cuda[A-Z]', '^-- ', '\d\)?: error.*bad_alloc',
             &sources_own_words ':\d+: error: (?:#error|static.assert|[^:]*$)|\(\d+\): error: (?:#error|static.assert)|error C(?:1189|2338)|undefined (?:reference|symbol)|declared with .?(?:attribute|error)']
    explains: *after_exhaustion
    recoverable: true

  - name: python-out-of-memory
    kind: infrastructure
    summary: out of memory
    text: [MemoryError]
    match: ['^(?:E +)?(?:[\w.]+\._Array)?MemoryError(?::|$)']

  - name: disk-full
    kind: infrastructure
    summary: the disk is full
    any_case: true
    text: [no space left on device, not enough space on the disk, disk quota exceeded, insufficient disk space, disk is full,
           out of diskspace, not enough disk, out of disk space, not enough free disk, "enough free space in", "[Errno 28]", "[WinError 112]", error LNK1180, error LNK1106, "ENOSPC:",
           设备上没有空间, kein Speicherplatz mehr, 磁盘空间不足, Aucun espace disponible]
    unless: [*sources_own_words]
    explains: [compile, link, configure, patch, network]

  - name: path-too-long
    kind: infrastructure
    summary: a path or command is too long
    any_case: true
    text: [filename too long, file name too long, filename longer than, filename or extension is too long, path too long,
           command line is too long, input line is too long, argument list too long, "[WinError 206]", PathTooLongException,
           exceeds the OS max path limit, must be less than 260 characters, error MSB6002, command line too long, "'$GIT_DIR' too big", path is too long,
           "[Errno 36]", "exceeds the maximum path", 文件名或扩展名太长, 命令行太长]
    explains: [configure, tool-not-found, patch]

  - name: long-path-not-found
    kind: infrastructure
    summary: a path is probably too long  # Windows reports one past 260 characters as missing
    text: [No such file or directory, cannot find the path specified, "Cannot open compiler generated file", "[WinError 3]"]
    match: ['(?:[A-Za-z]:[\\/]|build[\\/]+(?:temp|lib|bdist)\.win)[^\s''"]{235}']
    unless: ['fatal error: \S+: No such file']

  - name: long-paths-off
    kind: infrastructure
    role: suspect
    summary: a path is too long
    text: [Windows Long Path support, error C1083]
    match: ['Long Path|C1083.*(?::|：) ?(?:''''|"")']
    explains: [msvc-error, compiler-stopped, pip-install]

  - name: time-limit
    kind: infrastructure
    summary: time limit
    any_case: true
    text: [build timed out, exceeded the maximum execution time, has timed out after, too long with no output,
           no output has been received in the last, exceeded the maximum time limit, execution took longer than,
           ran longer than the maximum time, due to time limit, timeout has been exceeded, cancelling nested steps due to timeout,
           "subprocess.TimeoutExpired:", the action has timed out, job timed out, "timeout: sending signal", command timed out, step timed out,
           "timeout reached", hit the time limit, "time limit exceeded", exceeded the timeout,
           download has timed out, exceeded its timeout, "timeout after ", "due to timeout", exceeded the maximum log length,
           "command took >", "min, returning 124"]
    unless: ['(?i)retrying|^-- |^\+ ']
    recoverable: true

  - name: runner-lost
    kind: infrastructure
    summary: the runner was lost
    text: [runner has received a shutdown signal, lost communication with the server, We stopped hearing from agent,
           "hudson.remoting.ChannelClosedException", Agent went offline during the build, was not acquired by Runner, "Job failed (system failure)",
           pod failed to come online, "Exited with status -1 (agent lost)"]

  - name: container-engine
    kind: infrastructure
    summary: the container engine failed
    text: [Cannot connect to the Docker daemon, Error response from daemon, "error during connect:", "toomanyrequests:",
           while trying to connect to the Docker daemon, failed to resolve source metadata, pull access denied,
           error from registry, failed to register layer, error pulling image, "OCI runtime create failed", "failed to pull image",
           manifest unknown, "no such manifest: "]
    unless: [No such (?:container|image), is not running]
    recoverable: true

  - name: network
    kind: infrastructure
    summary: network failure
    any_case: true
    text: [could not resolve host, "couldn't resolve host", temporary failure in name resolution, temporary failure resolving,
           name or service not known, unable to resolve host, getaddrinfo failed, network is unreachable, no route to host,
           RPC failed, early EOF, unexpected disconnect while reading, remote end hung up unexpectedly, "fatal: unable to access 'http",
           failed to connect to, read timed out, read operation timed out, ReadTimeoutError, ConnectTimeoutError, max retries exceeded with url, IncompleteRead,
           TLS handshake timeout, "gnutls_handshake() failed", GnuTLS recv error, certificate verify failed, SSL certificate problem,
           SSL connect error, "urlopen error", ChunkedEncodingError, CondaHTTPError, "Failed to fetch http", hash sum mismatch,
           502 bad gateway, 503 service unavailable, 504 gateway time, 429 too many requests, API rate limit exceeded,
           "The requested URL returned error", "HTTP Error 4", "HTTP Error 5", " Server Error: ", " Client Error: ", "curl: (",
           "error: downloading '", each download failed, "Failed to download", "ssh: connect to host", RemoteDisconnected,
           "dial tcp", ECONNRESET, ETIMEDOUT, "Connection broken:", "fatal: unable to connect to", "timeout was reached",
           could not download, cannot download, failure when receiving data, "SSL_read: ", "SSLError(", "ProxyError(", "NewConnectionError(",
           transfer closed with, transferred a partial file, was not closed cleanly, "socket.gaierror", "ConnectionResetError: ",
           "EndpointConnectionError", "fetch-pack: invalid", "error: failed to fetch", "batch response: ", empty reply from server,
           unable to establish SSL connection, "ContentTooShortError", "httpx.Connect", "httpx.ReadTimeout", received unexpected HTTP status,
           all mirrors were tried, "i/o timeout", "Client.Timeout exceeded", "500 internal server error", failed to establish a new connection,
           "Curl error (", unable to connect to the remote server, "remote name could not be resolved", "status_string: ", "bytes of body are still expected"]
    unless: ['(?i)E(?:CONNRESET|TIMEDOUT)\b.*(?:declar|defin)', '^-- ', 'connect to (?:socket|bus)', 'download and build', 'status_string: "No error', '(?i)^(?:[^e]|e[^r])*\bretrying\b']
    explains: [no-distribution, cmake-error, git, system-package, pip-install]
    recoverable: true

  - name: connection
    kind: infrastructure
    role: suspect
    summary: network failure
    any_case: true
    text: [connection timed out, connection reset by peer, connection refused, operation timed out, timeout waiting for,
           forcibly closed by the remote host]
    explains: [no-distribution, git, clone-failed, system-package, pip-install]

  - name: cloud-service
    kind: infrastructure
    summary: a service refused the job
    text: [Unable to download artifact, Artifact not found, Could not load credentials, Credentials could not be loaded, Could not assume role,
           is not authorized to perform, "NoCredentialsError: ", "ClientError: An error occurred", "fatal error: An error occurred (", "GatedRepoError: ",
           Failed to CreateArtifact, Failed to FinalizeArtifact, Bad credentials, Resource not accessible by integration]
    unless: ['^Failed to (?:parse and )?upload']
    recoverable: true

  - name: dependency-not-cloned
    kind: infrastructure
    summary: a dependency could not be fetched
    text: ["Failed to clone repository: "]
    explains: [cmake-error]

  - name: damaged-download
    kind: infrastructure
    summary: a download is damaged
    text: [unexpected end of file, Unexpected EOF in archive, not in gzip format, "BadZipFile: ", computed checksum did NOT match,
           does not match expected value, Unexpected end of input, DO NOT MATCH THE HASHES, ".whl is invalid"]
    match: ['^(?:gzip|tar|xz|bzip2): |BadZipFile|checksum did NOT|match expected value|THE HASHES|\.whl is invalid']
    explains: [cmake-error]
    recoverable: true

  - name: machine-limit
    kind: infrastructure
    summary: the machine ran short of files, processes or shared memory
    text: [Too many open files, "fork: Resource temporarily unavailable", "fork: retry:", "can't start new thread",
           "spawn failed: Resource temporarily", "posix_spawn: Resource temporarily", "vfork: Resource temporarily", insufficient shared memory, Stale file handle]
    explains: [compile, link]
    recoverable: true

  - name: output-locked
    kind: infrastructure
    summary: an output file could not be written
    text: [Cannot open compiler generated file, cannot open output file, unable to open output file, failed to write output,
           unable to rename temporary, "[WinError 32]", "Text file busy"]
    match: ['(?i)permission denied|another process|WinError 32|file busy']
    explains: [compile]
    recoverable: true

  - name: compiler-cache
    kind: infrastructure
    summary: the compiler cache failed
    text: ["ccache: error: ", "sccache: encountered fatal error", "error: failed to execute compile", error reading compile response,
           "error: Server startup failed", "Timed out waiting for server startup"]
    recoverable: true

  - name: file-access
    kind: infrastructure
    role: suspect
    summary: a file could not be used
    any_case: true
    text: [permission denied, access is denied, being used by another process, read-only file system, input/output error,
           detected dubious ownership, "index.lock': File exists", authentication failed, could not read Username]
    explains: [git, clone-failed, pip-install]

  - name: killed-status
    kind: infrastructure
    role: symptom
    summary: probably out of memory (status 137 means killed)
    text: [code 137, "code: 137", status 137, Error 137, code=137]
    match: ['\b137\b']

  - name: cancelled
    kind: infrastructure
    role: symptom
    summary: the job was cancelled or ran out of time
    text: [The operation was canceled, exit code 124, exit code 143, interrupted by user, Build was aborted, "The job was canceled",
           received SIGINT, received SIGTERM, Step cancelled, "! KeyboardInterrupt !", Received cancellation signal]
