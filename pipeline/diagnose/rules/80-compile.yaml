# gcc, clang, clang-cl, MSVC, nvcc and hipcc.
rules:
  - name: compiler-stopped
    kind: compile
    role: symptom
    text: [command failed with exit code, command failed due to signal, too many errors emitted, warnings being treated as errors,
           "error generated when compiling", "errors generated when compiling", detected in the compilation of, Error compiling objects for extension,
           Error building extension, error C1003, "failed to execute:", "cl.exe' failed", "nvcc.exe' failed", "nvcc' failed", "hipcc' failed",
           "gcc' failed", "++' failed", "clang' failed", "PassManager::run failed", " error generated.", " errors generated."]
    unless: ['^(?:ERROR: |error: )?[Cc]ommand failed|sub-?command failed|failed: No such file']
    explains: [test-crash]

  - name: bazel-action
    kind: compile
    role: symptom
    text: [" failed: (", " failed (Exit"]
    match: ['^ERROR: .*(?:Compiling \S+|compilation of rule \S+) failed']

  - name: compiler-crash
    kind: compile
    summary: the compiler crashed
    text: [internal compiler error, error in backend, "LLVM ERROR: ", PLEASE submit a bug report, unable to execute command, error C1001,
           UNREACHABLE executed, died due to signal, died with status, "Internal Compiler Error", signal terminated program]
    match: ['^(?P<file>(?:[A-Za-z]:)?[^:]+?)(?::|\()(?P<line>\d+)(?:[:,]\d+)?\)? ?: (?P<message>.*)', '']
    earlier: &progress ['^\[[\d/ %]+\] (?:(?P<linking>Linking)|\S)']
    continues: ['^(?:In function:|Stack dump:|\d\.\s)']

  - name: compiler-assertion
    kind: compile
    summary: the compiler crashed
    text: [": Assertion `"]
    match: ['^(?:\S*/)?(?:(?:amd)?clang(?:\+\+)?|llc|opt)(?:-\d+)?: ']

  - name: kernel-compiler
    kind: compile
    text: ["): error: ", "error: failed to legalize", "error: Failures have been detected", "CompilationError: ", "CppCompileError: "]
    match:
      - '^loc\(.*?"(?P<file>[^"]+)":(?P<line>\d+):\d+.*?\): error: (?P<message>.*)'
      - '^error: (?:failed to legalize|Failures have)|^(?:E +)?[\w.]*(?:Compilation|CppCompile)Error: '
    recoverable: true

  - name: assembler
    kind: compile
    text: [": Error: ", ": Fatal error: "]
    match: ['^(?:\{standard input\}|\S+\.[sS]):(?:\d+:)? (?P<message>(?:Fatal e|E)rror: .*)', '\bas(?:\.exe)?: ']

  - name: missing-header
    kind: compile
    text: [file not found, No such file or directory]
    match: ['^(?P<file>(?:[A-Za-z]:)?[^:]+?)(?::|\()(?P<line>\d+)(?:[:,]\d+)?\)? ?: fatal error: (?P<message>.*)']
    recoverable: true

  - name: msvc-error
    kind: compile
    text: [error C1, error C2, error C3, error C4, error C5, error C7, error D8, error RC, error A2]
    match:
      - '^(?P<file>.+?)\((?P<line>\d+)(?:,\d+)?\) ?: (?:fatal )?error (?P<message>(?:C|RC|A)\d{4} ?:.*)'
      - 'error (?P<message>[CD]\d{4} ?:.*)'

  - name: compile-error
    kind: compile
    text: ["error: ", "error : ", "error #", "错误：", "Fehler: ", "erreur: ", "erreur : ", "エラー: ", "ошибка: ", "erro: ", "sorry, unimplemented"]
    match:
      - '(?:^|\s)(?P<file>(?:[A-Za-z]:[\\/][^:*?"<>|]+?|[^\s:]+|<[\w -]+>))(?::(?P<line>\d+)(?::\d+)?): (?:fatal |致命|schwerwiegender |фатальная )?(?:error|错误|Fehler|erreur|エラー|ошибка|erro|sorry, unimplemented)(?: ?: |：)(?P<message>.*)'
      - '^(?P<file>.+?)\((?P<line>\d+)(?:,\d+)?\)(?: \(col\. \d+\))? ?: (?:fatal |catastrophic |internal )?error(?: #[\w-]+)? ?: (?P<message>.*)'
      - '^(?P<file>[^\s:]+\.(?:c|cc|cpp|cu|hip|h|hpp|cuh)): (?:fatal )?error: (?P<message>.*)'
      - '^error: (?P<file>[^\s:]+\.(?:c|cc|cpp|cu|hip|h|hpp|cuh)):(?P<line>\d+):\d+: (?P<message>.*)'
    unless: ['\.(?:py|pyi|targets|props)[:(]\d+\S*: error: .*\[[a-z-]+\]$|\.(?:targets|props)\(\d+\S*: error']
    continues: ['^\s*\d* \| ']

  - name: rustc-error
    kind: compile
    text: ["error[E0"]
    match: ['^error\[E\d+\]: ']
    continues: ['^\s*--> ']
    later: ['--> (?P<file>\S+?):(?P<line>\d+)']

  - name: compiler-error
    kind: compile
    text: ["error: ", "error : ", "nvcc fatal", "nvcc error", "ptxas fatal", "ptxas error", "; error ", "fatbinary fatal"]
    earlier: *progress
    match:
      - '(?:^|[\s/\\-])(?:(?:amd)?clang(?:\+\+|-cl|-offload-bundler)?|[gc]\+\+|g?cc|cc1(?:plus)?|hipcc|gfortran|llc)(?:-[\d.]+)?(?:\.exe)? ?: (?:fatal )?error ?: (?P<message>.*)'
      - '(?:^|\s)(?:nvcc|ptxas|fatbinary) (?:.*; )?(?:fatal|error) '
      - '^(?:<[\w -]+>(?::\d+)*: (?:fatal )?error|fatal error): '
      - '^error: (?:<unknown>|Illegal instruction detected|unknown (?:target|argument|warning option)|invalid (?:target|value|argument|instruction|operand)|(?:local memory|stack (?:frame )?size) .*exceeds|unable to open output|cannot compile|cannot find ROCm|option .*cannot be specified|unsupported option|ran out of registers|instruction not supported|.*\[-W[\w,=+-]+\]$)'
