# Tests, exceptions, and the tools that pass a failure on or say that all went well.
rules:
  - name: test-file-failed
    kind: test
    role: wrapper
    text: [" failed!", "Got exit code ", Test exited with non-zero, failed consistently, "when called with args", "'ctest', ", "'pytest', "]
    match:
      - '^(?:RuntimeError: )?\S*test\S* (?:\d+/\d+ )?failed!|^Got exit code -?[1-9]|^Test exited with non-zero|tests? failed consistently'
      - '^(?:AssertionError|RuntimeError): (?:function <function test|Test \w+ failed when called)|CalledProcessError: .*''(?:ctest|pytest)'', '
    unless: ['Received signal: SIG']

  - name: child-failed  # an exception that only says that another process or an inner call failed
    role: wrapper
    text: ["Error: ", "Exception: ", "Error\n", "Error\r", "Failed: ", "assert ", KeyboardInterrupt, "SystemExit: "]
    match:
      - '^(?:\w+\.)*(?P<command>CalledProcessError): '
      - '^(?:\w+\.)*(?:ChildFailedError|EngineDeadError|AsyncEngineDeadError|MQEngineDeadError|BrokenProcessPool|ProcessRaisedException|ProcessExitedException|KeyboardInterrupt|SystemExit: [1-9]\d*$)'
      - '^(?:\w+\.)*\w*(?:Error|Exception|Failed): .*(?:(?i:see (?:the )?(?:root cause|stack ?trace|above|logs?|\w+ above))|raised:$|exception:$|following error:$)'
      - '^(?:\w+\.)*\w*(?:Error|Exception): (?i:(?:the )?(?:process(?:es)?|worker\w*|server|engine\w*|subprocess|child|command|build)\b[^:]{0,40}\b(?:exited|died|failed|terminated with))'
      - '^(?:AssertionError: )?assert (?:\S*(?:returncode|exit_?code) == 0|-?[1-9]\d* == 0 *\+.*(?:returncode|exit_?code))'
    recoverable: true

  - name: while-handling
    role: wrapper
    text: [During handling of the above exception]
    match: ['(?P<silent>^During)']
    recoverable: true

  - name: assertion
    kind: test
    role: symptom
    text: [AssertionError, "assert ", "-likes are not ", "Not equal to tolerance", "Arrays are not ", ": Failure", ": FAILED:", ": Assertion `", "Sanitizer: ",
           ": runtime error: ", "ASSERT(", "Assertion failed", "Check failed: ", "ASSERT FAILED"]
    match:
      - '^AssertionError\b|^E +assert |^FAILED .* - assert |^(?:\w*Exception: )?(?:Tensor-likes are not|Not equal to tolerance|Arrays are not) '
      - '^(?:\S+:\d+|unknown file): Failure$|^\S+[:(]\d+\)?: FAILED:$|: Assertion `|(?:ERROR|SUMMARY): \w+Sanitizer: |:\d+: runtime error: '
      - '^\S+:\d+: \w*ASSERT\(.*failed|^Assertion failed[:,] |\] Check failed: '
    recoverable: true

  - name: library-exception
    kind: load
    role: symptom
    text: ["Error: "]
    match:
      - '^\w+Error: .*(?i:load|not found|not find|missing).*?(?P<library>[\w+.-]+\.(?:so[\d.]*|dll|pyd))\b'
      - '^\w+Error: .*?(?P<library>[\w+.-]+\.(?:so[\d.]*|dll|pyd))\b.*(?i:load|not found|missing)'
    recoverable: true

  - name: gpu-exception
    kind: gpu-runtime
    role: symptom
    text: ["RuntimeError: ", "AcceleratorError: "]
    match: ['^[\w.]+Error: .*\b(?:GPUs?|HIP|hip[A-Z]\w+|HSA|[NR]CCL|MIOpen|rocBLAS|hipBLAS(?:Lt)?|cuDNN|cuFFT|(?:CUDA|NVIDIA) (?:driver|runtime))\b']
    unless: ['\bleak|(?i:expected|only support|not (?:yet )?(?:implemented|supported))']
    recoverable: true

  - name: python-exception
    role: symptom
    text: ["Error: ", "Exception: ", "Error\n", "Error\r", "E      ", "FAILED ", "ERROR ", "what(): ", "._dynamo.exc.", "Failed: "]
    match:
      - '^(?:\w+\.)*(?:[A-Z]\w*(?:Error|Exception)(?:: |:?$)|Exception: )|^(?:\w+\.)+(?:Error|exc\.\w+): '
      - '^E {3,11}(?:(?:\w+\.)+\w+|(?:[A-Z][a-z]+){2,}|Failed|fixture)(?:: | '')|^(?:FAILED|ERROR) (?:\[[\d.]+s\] )?\S*(?:::|\.py).* - \S|^what\(\): '
    recoverable: true

  - name: traceback  # stands for the exception that ends it, whatever that is called
    role: symptom
    text: [Traceback (most recent call last)]
    match: ['(?P<header>Traceback) \(most recent call last\):$']
    recoverable: true

  - name: test-crash
    kind: test
    role: symptom
    summary: a test crashed
    text: [Fatal Python error, Windows fatal exception, Segmentation fault, (core dumped), "Received signal: SIG", terminate called,
           "***Exception", "' crashed while running", double free or corruption, stack smashing detected, "(): invalid ", "malloc(): ", "corrupted size vs",
           "Exception Code: 0x", Unhandled exception]

  - name: test-failed
    kind: test
    role: symptom
    text: [FAILED, "FAIL: ", "ERROR: test", "ERROR test", "s]: test", ... FAIL, ... ERROR, "***Failed", "***Timeout", "***Not Run", "Failed: Timeout",
           "+ Timeout +", "ERROR at ", "ERROR collecting", " (Failed)", " (Subprocess aborted)", " (SEGFAULT)", " (Timeout)", " (Not Run)", " (ILLEGAL)",
           " (Exit code ", " (NUMERICAL)", "UNEXPECTED SUCCESS: ", ".py F.", ".py FF", ".py .F", ".py ..F", "....F.", ".F....",
           SUBFAIL, "] node down: "]
    match:
      - '^(?:\[ *\d+%\] )?(?:FAILED|ERROR)(?: CONSISTENTLY:)?(?: \[[\d.]+s\])? (?P<message>\S+(?:::|\.py)\S*.*)'
      - '^(?P<banner>FAIL|ERROR)(?: \[[\d.]+s\])?: test'
      - '^(?P<message>\S+::\S+.*? FAILED)|^\[  FAILED  \] [A-Za-z]|\.\.\. (?:FAIL|ERROR)\b|\*\*\*(?:Failed|Timeout|Not Run)'
      - 'Failed: Timeout|\+ Timeout \+|^_+ ERROR (?:at|collecting) |^FAIL: \S+(?:$| :: )|^FAILED(?: +\[[\d.]+s\])?(?: +\[ *\d+%\])?$'
      - '^\d+ - \S.* \((?:Failed|Subprocess aborted|SEGFAULT|Timeout|Not Run|ILLEGAL|NUMERICAL|Exit code .*)\)|^//\S+ +FAILED in '
      - '^UNEXPECTED SUCCESS: |^(?:\S+\.py )?[.sx]*F[.sxFE]* +\[ *\d+%\]$|^SUBFAIL\S* .*::|^node down: '

  - name: tests-failed
    kind: test
    role: wrapper
    text: [" failed, ", " failed in ", " error in ", " errors in ", FAILED (failures=, FAILED (errors=, The following tests FAILED, FAILED TEST, "= FAILURES =",
           "Failing Tests (", "Failed Tests (", " detected in the test ", "test cases: ", "test result: FAILED", " tests failed out of ",
           Errors while running CTest, FAILED (unexpected, "= no tests ran", "during collection !"]
    match:
      - '^=* ?(?:\d+ [\w ]+, )*[1-9]\d* (?:failed|errors?)(?:, \d+ [\w ]+)* in [\d.]+s|^FAILED \(|tests FAILED|^\d+ FAILED TEST|^=+ FAILURES|^Errors while|no tests ran|during collection'
      - '^Fail(?:ing|ed) Tests \(|^\*\*\* \d+ failures? (?:is|are) detected|^test cases: .*\| +[1-9]\d* failed(?:$| \|)|^test result: FAILED| [1-9]\d* tests failed out of'

  - name: step-failed
    role: wrapper
    text: ["FAILED: ", " *** [", "ninja: build stopped"]
    match:
      - '^FAILED: (?:\[code=\d+\] )?(?P<step>\S+)'
      - 'make(?:\.exe)?(?:\[\d+\])?: \*\*\* \[(?:.*(?:: |：))?(?P<ended_step>[^\]]+)\]'
      - '(?P<end>ninja: build stopped)'
    unless: ['\(ignored\)|^FAILED: Build did NOT']
    continues: ['^(?::|cmd\.exe /C "cd \.) && ']  # how CMake's link commands begin
    later: ['(?P<linking>&&)']

  - name: packaging-failed
    role: wrapper
    text: [did not run successfully, metadata-generation-failed]
    match: ['(?:Preparing (?:editable )?|Getting |setup\.py )(?P<step>metadata|requirements|egg_info) ', '(?P<ended_step>metadata)-generation']

  - name: compile-command-failed
    kind: compile
    role: symptom
    text: ['error: Command "']
    match: ['^error: Command ".* [-/]c .*" failed']

  - name: job-failed
    role: wrapper
    text: [Process completed with exit code, subprocess-exited-with-error, "Failed building wheel", "Failed to build ", did not run successfully,
           "[end of output]", "FAILED WITH CODE ", failed-wheel-build-for-install, legacy-install-failure, "error: command '", "ERROR: failed to solve",
           "ERROR: failed to build", did not complete successfully, Build did NOT complete, returned a non-zero code, "ERROR: Job failed",
           "Finished: FAILURE", Build FAILED., "error MSB", "Exited with code", "NMAKE : fatal error", "Command errored out with exit status",
           "A failure occurred in", "marked build as failure", The command exited with status, "user command error: ", Step script exited with code,
           custom container implementation failed, "failed with exit code ", "*** CMake build failed", "Backend subprocess exited", "build backend returned an error"]
    unless: ['(?:code|status) 0\b', '(?i)\bretrying\b']

  - name: stage-failed
    role: wrapper
    text: [FAILED, FAILURE]
    match: ['(?i:\b(?:build|install|download|compil|configur|link|upload|clon|patch|job|step)\w*)\b[^_]{0,40}\bFAIL(?:ED|URE)[.!]?$']
    recoverable: true

  - name: lint
    role: symptom
    text: [">>> Lint for ", "would reformat ", "Would reformat: ", "- hook id: "]
    match: ['^(?:>>> Lint for|[Ww]ould reformat|- hook id)']

  - name: failed-check  # the verdict of a harness that no rule knows
    kind: test
    role: symptom
    text: [FAIL, REGRESSION, MISMATCH, "not ok ", "fail_accuracy", "fail_to_run", ": failed", ": Failed", " regressed ", "❌ Test", "✗ test"]
    match:
      - '^(?P<verdict>\[ *FAIL(?:ED)? *\] |FAIL(?:ED)?:? [A-Za-z]|not ok \d)'
      - '(?:^|[\s\[|(])(?:FAIL|FAILED|FAILURE|REGRESSION|MISMATCH)(?:$|[:\]!|,.)]|  | [-(\[a-z\d/])|\bfail_(?:accuracy|to_run)\b'
      - '^(?i:[\w ]*(?:result|status|verdict|test|check|case)[\w #]*): [Ff]ailed[.!]?$| regressed (?:by|from) |^\|.*\| *FAIL|^[❌✗] .*(?i:test|check|fail)'
    unless: ['(?i)fail\w*[ :=]+0(?:$|[^.\w])|\b0 fail|expected.fail|# TODO|^-- |^checking |Copied +Skipped|\bPASS\w*\W+FAIL']
    recoverable: true

  - name: annotation
    role: symptom
    text: ["##[error]"]
    match: ['\S']

  - name: exit-status
    role: wrapper
    text: ["exit code", "exit status", "xited with", "Exit code", "Exit status", "return code"]
    match: ['(?i)(?:exit(?:ed)?|return)(?: with)?(?: non-zero)?(?: exit)? (?:code|status):? -?[1-9]\d*\.?$']
    unless: ['(?i)^(?:-- |\S+: )?(?:expected|ignor|retry)|^-- |^(?:\S+: )?(?:error|fatal): ']
    recoverable: true

  - name: unknown-error
    role: suspect
    text: ["error: ", "Error: ", "ERROR: ", "fatal: ", "FATAL: ", No such file or directory]
    match: ['^(?:\S+: )?(?:fatal )?(?P<error>error): ', '(?i)^(?:\S+: )?(?:error|fatal): ', '^(?:rm|cp|mv|ln|cd|cat|sed|tar|chown|chmod|mkdir|install|\S*sh|\S*python[\d.]*): ']
    earlier: ['^(?P<diagnostic>In file included from) |\S']
    continues: ['^\S+:\d+:\d+: note: ']
    later: ['(?P<diagnostic>note)']

  - name: unittest-passed
    role: success
    text: ["OK\n", "OK\r", "OK (skipped=", "OK (expected failures="]
    match: ['^OK(?:$| \()']

  - name: success
    role: success
    text: ["Successfully installed ", "Successfully built ", "-- Configuring done", "Build succeeded.", 100% tests passed, " passed",
           "[  PASSED  ]", "Finished: SUCCESS", "Job succeeded", "Submodule path '", "Successfully tagged ",
           "writing image sha256:", "exporting to image", "Successfully preprocessed all", " was successful, full logs"]
    unless: ['^(?:[^=\d]|\d+[^\d %]).* passed', '\d (?:failed|errors?)\b', '\b[1-9]\d* tests failed']
