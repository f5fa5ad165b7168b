# CMake, autoconf, Meson and package installers.
rules:
  - name: generated-step
    kind: compile
    role: symptom
    text: [CMake Error at]
    match: ['CMake Error at \S*_generated_\S+\.cmake:\d+']  # FindHIP and FindCUDA run the compiler from a script
    explains: [test-crash]

  - name: cmake-error
    kind: configure
    text: [CMake Error]
    match: ['(?P<message>CMake Error(?: at | in |:| \(dev\)).*)']
    continues: ['^(?:$|\s|Call Stack)']
    later: ['^\s+(?P<detail>\S.*)']

  - name: configure-error
    kind: configure
    text: ["configure: error: ", "meson.build:", "ninja: error: ", No rule to make target, "*** missing separator", No targets specified and no makefile,
           "error MSB8020", "error MSB8036", "error MSB1009", "Microsoft Visual C++ 14.0 or greater is required", Unable to find vcvarsall,
           _HOME environment variable is not set, Ninja is required to load, "mismatches the version that was used to compile",
           does not match the version used to compile]
    unless: ['meson\.build:\d+(?:$|:\d+: [^E]|: )']

  - name: setup-command
    kind: configure
    summary: setup.py lacks a command or an option, so a package such as wheel is probably missing
    text: ["error: invalid command '", " not recognized"]
    match: ['^error: (?:invalid command|option --\S+ not recognized)']
    recoverable: true

  - name: driver-tool-missing
    kind: configure
    summary: a program that the compiler runs is missing or cannot start
    text: [unable to execute command, "cannot execute '", "error trying to exec '", "cannot find 'ld'", invalid linker name]
    match: ['Executable ".*" doesn.t exist|command: .*(?:No such file|not executable|spawn failed)|(?:exec|execute) ''.*No such file|error: (?:cannot find ''ld|invalid linker name)']

  - name: too-old
    kind: configure
    summary: a tool or package has the wrong version
    text: [" requires ", " or higher is required", " or newer is required", " or later is required", " too old", "equired version", "inimum version",
           ninja_required_version]
    match:
      - '(?i)(?:error|exception|fatal)\b.*(?:requires (?:at least )?[\w.+-]+ ?(?:version )?(?:>=?|==|v?\d[\d.]* or (?:higher|newer|later|above))|or (?:higher|newer|later) is required|too old|(?:required|minimum)[ _]version)'
    unless: ['\d\)?: (?:fatal )?error|(?i:capability|architecture)|^AssertionError']
    recoverable: true

  - name: bazel-analysis
    kind: configure
    role: symptom
    text: [no such package, no such target, "Error in fail: ", Analysis of target, error loading package, An error occurred during the fetch]
    match: ['^(?:ERROR|Error in fail): ']

  - name: setup-refused
    kind: configure
    text: ["RuntimeError: ", "OSError: ", "EnvironmentError: ", "ValueError: ", "AssertionError: ", "Exception: "]
    match:
      - '^\w+: .*(?:(?i:cannot find|could not find|unable to find|not found|no|missing|requires?|must|unknown|unsupported|invalid)\b.*\b(?:[Cc][Mm]ake|[Nn]inja|hipcc|nvcc|compiler|ROC[Mm]_(?:HOME|PATH|ARCH)|PYTORCH_ROCM_ARCH|CUDA arch|submodule)|\b(?:CMake|cmake|[Nn]inja|hipcc|nvcc|ROC[Mm]_(?:HOME|PATH)|PYTORCH_ROCM_ARCH)\b.* (?:not found|must be|is required|not set|not installed))'
    recoverable: true

  - name: no-distribution
    kind: configure
    summary: a Python package cannot be installed
    text: [Could not find a version that satisfies, No matching distribution found, is not a supported wheel on this platform,
           requires a different Python, "ERROR: Cannot install ", ResolutionImpossible, No solution found when resolving,
           "ERROR: Invalid requirement", Could not open requirements file, does not appear to be a Python project,
           "error: externally-managed-environment", PackagesNotFoundError, "is not installable", is not a valid wheel filename,
           "BackendUnavailable: ", "ERROR Missing dependencies", "ERROR Backend '", UnsatisfiableError, ResolvePackageNotFound]

  - name: system-package
    kind: configure
    summary: a system package cannot be installed
    text: ["E: Unable to locate package", has no installation candidate, "E: Unable to correct problems", "E: Unmet dependencies",
           "Error: Unable to find a match", "E: Version '", "E: The repository '", packages have unmet dependencies]

  - name: pip-install
    kind: configure
    role: symptom
    text: [Could not install packages due to]

  - name: configure-stopped
    kind: configure
    role: symptom
    text: [Configuring incomplete, CMake Generate step failed, CMake configuration failed, CMake will not be able to correctly generate]

  - name: tool-not-found
    kind: configure
    role: suspect
    summary: a program is missing
    text: [command not found, ": not found", is not recognized as, "CreateProcess failed", executable file not found, Cannot find command]
    unless: ['^-- |^checking |^ERROR: (?:not found|failed to solve)']
    explains: [compiler-stopped]

  - name: tool-not-started
    kind: configure
    role: symptom
    summary: a program is missing
    text: [No such file or directory, "Can't exec "]
    match:
      - '(?:Error: \[Errno 2\]|error: \[Errno 2\]) .*[''/](?:ninja|cmake|make|git|hipcc|hipconfig|nvcc|g?cc|[gc]\+\+|clang(?:\+\+)?|rocminfo|patchelf)'''
      - '^(?:error: )?(?:unable to execute|command) ''[^'']+''(?: failed)?: No such file|^Can''t exec '
    explains: [compiler-stopped]
    recoverable: true

  - name: dependency-not-found
    kind: configure
    role: suspect
    text: ["was not found in the pkg-config search path", "No package '", "Did you run 'git submodule update", "Could not find any of CMakeLists.txt"]
