# The lines that begin and end the units of a log. For each type of unit, a line takes the first marker that holds.
#   text, match   as in a rule; the group `name` names the unit. Phrases under six characters slow the whole search.
#   event         start: a unit begins here.     close: the open unit ends with this line.
#                 whole: this line is a unit.    end: the open unit ended before this line.
#   outcome       passed, failed, or quoted (its lines only repeat or show errors)
#   frequent      Good logs are full of these lines, so they are read only next to an error.

# A CI step. Actions announces each step, and marks the errors of one that fails.
- {unit: step, event: start, text: ["##[group]Run ", Post job cleanup.], match: ['^##\[group\]Run |^Post job cleanup']}
- unit: step
  event: close
  outcome: failed
  text: [Process completed with exit code, The command exited with status, "ERROR: Job failed", marked build as failure]
  match: ['(?:code|status) -?[1-9]|Job failed|as failure']

# Actions prints a step's script before it runs it, and PyTorch prints the compiler cache's log of failed probes.
- {unit: listing, event: start, outcome: quoted, text: ["##[group]Run ", "##[group]Sccache Compilation Log"]}
- {unit: listing, event: close, text: ["##[endgroup]"]}

# A BuildKit layer or a CTest test, whose lines carry its number.
- {unit: stream, event: whole, outcome: passed, text: [" DONE "], match: ['^(?P<name>#\d+) DONE \d']}
- {unit: stream, event: whole, outcome: passed, text: ["   Passed "], match: ['Test +#(?P<name>\d+:) .* Passed +\d'], frequent: true}

# CMake's try_compile. A failed probe is an answer, and CMake reports separately if it cannot go on.
- unit: probe
  event: close
  text: ["ninja: build stopped", "/fast] "]
  match: ['^ninja: build stopped|cmTC_\w+/fast\] ']
- {unit: probe, event: end, text: [CMake Error, "-- Configuring "]}
- {unit: probe, event: start, outcome: quoted, text: [cmTC_, TryCompile-, /CMakeTmp]}
- {unit: probe, event: end, text: ["FAILED: ", Traceback (most recent, "##[group]Run "], match: ['^FAILED: |^Traceback|^##']}
- {unit: probe, event: end, text: ["-- ", "] Building ", "] Linking "], match: ['^-- |^\[[\d/ %]+\] '], frequent: true}

- {unit: cmake, event: start, text: [" compiler identification is "]}
- {unit: cmake, event: close, outcome: passed, text: ["-- Configuring done"]}
- {unit: cmake, event: close, outcome: failed, text: ["-- Configuring incomplete"]}

- {unit: pip, event: close, outcome: passed, text: ["finished with status 'done'", ") ... done"]}
- {unit: pip, event: close, outcome: failed, text: ["finished with status 'error'", ") ... error", did not run successfully]}
- {unit: pip, event: start, text: ["): started", "Running command "], match: ['\): started$|^Running command (?:Building|Preparing|Getting) ']}

# A Ninja edge. Ninja prints the output of a failed command after its name.
- {unit: edge, event: start, outcome: failed, text: ["FAILED: "], match: ['^FAILED: (?:\[code=\d+\] )?(?P<name>\S+)']}
- {unit: edge, event: close, text: ["ninja: build stopped"]}

# run_test.py prints the log of a test file that had a failure, and tries a failed test again in a new process.
- {unit: test-file, event: close, text: [FINISHED PRINTING LOG FILE], match: ['LOG FILE of (?P<name>\S+)']}
- {unit: test-file, event: start, text: [PRINTING LOG FILE], match: ['LOG FILE of (?P<name>\S+)']}
- {unit: retry, event: close, outcome: passed, text: [Test succeeded in new process]}
- {unit: retry, event: end, text: [FAILED CONSISTENTLY, PRINTING LOG FILE, Test failed consistently]}

# A test while it runs, under GoogleTest, pytest or unittest.
- unit: test
  event: close
  outcome: failed
  text: [FAILED, FAIL, "ERROR\n", "ERROR\r", "ERROR ("]
  match:
    - '\[  FAILED  \] (?P<name>[^\s,]+).*\(\d+ ms\)$'
    - '^(?:FAILED|FAIL|ERROR)(?: +\[[\d.]+s\]| \([\d.]+s\))?(?: +\[ *\d+%\])?$'
- unit: test
  event: whole
  outcome: failed
  text: [FAILED, "ERROR ", ... FAIL, ... ERROR]
  match:
    - '^(?:\[ *\d+%\] )?(?:FAILED|ERROR)(?: CONSISTENTLY:)?(?: \[[\d.]+s\])? (?P<name>\S+(?:::|\.py)\S*)'
    - '^(?P<name>\S+::\S+).* (?:FAILED|ERROR)(?: +\[|$)'
    - '^(?P<name>test\S*) .*\.\.\. (?:FAIL|ERROR)\b'
- unit: test
  event: close
  outcome: passed
  text: ["[       OK ]", "[  SKIPPED ]", PASSED, SKIPPED, XFAIL, RERUN, "ok\n", "ok\r", "ok (", "skipped '", expected failure]
  match:
    - '^\[ +(?:OK|SKIPPED) +\] '
    - '^(?:PASSED|SKIPPED|XFAIL|RERUN)(?:$| +[\[(])|^(?:ok(?: \([\d.]+s\))?|skipped ''.*|expected failure)$'
  frequent: true
- unit: test
  event: whole
  outcome: passed
  text: [PASSED, SKIPPED, XFAIL, RERUN, ... ok, ... skip, ... expected failure]
  match:
    - '^\S+::\S+.* (?:PASSED|SKIPPED|XFAIL|RERUN)\b|^(?:\[ *\d+%\] )?(?:PASSED|SKIPPED|XFAIL|RERUN) \S+::'
    - '^test\S* .*\.\.\. (?:ok\b|skip|expected failure)'
  frequent: true
- unit: test
  event: start
  text: ["[ RUN      ]", ".py::", ") ..."]
  match: ['^\[ RUN +\] (?P<name>\S+)', '^(?P<name>\S+\.py::\S+)', '^(?P<name>test\w*) \([\w.]+\) \.\.\.']
  frequent: true
- {unit: test, event: end, text: [test session starts, "Got exit code ", "##[group]Run "]}

# What pytest, unittest or CTest prints about a test after it has failed.
- unit: report
  event: start
  outcome: failed
  text: ["______ ", "_ test_", "_ Test", "_ ERROR ", "FAIL: ", "ERROR: ", "FAIL [", "ERROR [", "***Failed", "***Exception", "***Timeout"]
  match:
    - '^_+ (?:ERROR (?:collecting|at \w+ of) )?(?P<name>\S*[Tt]est\S*?(?:\[.*\])?) _+$'
    - '^(?:FAIL|ERROR)(?: \[[\d.]+s\])?: (?P<name>\w+) \([\w.]+\)'
    - 'Test +#\d+: (?P<name>\S+) .*\*\*\*[FET]'
- {unit: report, event: end, text: ["   Passed ", " Start "], match: ['^Start +\d+: |Test +#\d+: '], frequent: true}
- unit: report
  event: end
  text: &sections [short test summary info, "= warnings summary", "= FAILURES =", "= ERRORS =", "= PASSES =", test session starts,
                   " passed in ", " passed, ", " failed in ", " failed, ", " tests in ", " test in ", " tests failed out of ", "##[group]Run "]
  match: &section ['^=+ |^\d+ (?:passed|failed)|^Ran \d+ test|tests failed out of|^##']
- {unit: captured, event: start, text: ["- Captured "], match: ['^-+ Captured \w+ (?:call|setup) -']}
- {unit: captured, event: end, text: ["- Captured ", "______ ", "_ test_", "_ Test"], match: ['^-+ Captured |^_+ .* _+$']}
- {unit: captured, event: end, text: *sections, match: *section}

# pytest also prints the errors of tests that did not fail.
- {unit: section, event: start, outcome: quoted, text: ["= RERUNS =", "= PASSES =", "= XFAILURES =", "= warnings summary"]}
- {unit: section, event: end, text: *sections, match: *section}
