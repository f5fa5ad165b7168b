# Lines that only quote an error. A line goes to the first rule that takes it, so the warnings that matter come first.
rules:
  - name: death-test
    role: ignore
    text: ["[  DEATH   ]"]

  - name: assertion-on-text  # about the text of an error, which it quotes
    kind: test
    role: symptom
    text: [AssertionError, "assert '", 'assert "', DID NOT RAISE]
    match:
      - '^AssertionError: (?:["''].*(?:does not match|not found in|!=)|Regex |\w+ not raised)|^Failed: DID NOT RAISE'
      - '^(?:AssertionError: )?assert ["'']'
    recoverable: true

  - name: assertion-like-a-compiler  # GoogleTest on Windows, Boost.Test, doctest and FileCheck imitate a compiler's error
    kind: test
    role: symptom
    text: ["): error: ", "unknown file: error: ", 'error: in "', ": ERROR: ", ": error: CHECK"]
    match:
      - '^\S.*\(\d+\): error: (?:Expected(?::| equality)|Value of:|Failed$|The difference between|Death test:|Actual function call)|^unknown file: error: '
      - '^\S+\(\d+\): (?:fatal )?error: in "|^\S+:\d+: (?:FATAL )?ERROR: (?:CHECK|REQUIRE)|: error: CHECK[\w-]*: '
    recoverable: true

  - name: needed-library
    kind: link
    role: suspect
    summary: a library that another one needs is missing
    text: [", needed by "]
    match: ['warning: (?P<library>\S+), needed by (?P<object>.+), not found']
    explains: [undefined-reference]

  - name: undefined-at-load
    kind: load
    summary: undefined symbol
    text: [undefined symbol, "Symbol not found: ", symbol not found, "procedure entry point"]
    match:
      - '(?P<object>[^\s''"(]+\.(?:so|pyd)[\d.]*): undefined symbol: (?P<missing>[\w$.@?]*\w)'
      - 'symbol lookup error: (?:(?P<object>.+?): )?undefined symbol: (?P<missing>[\w$.@?]*\w)'
      - '(?:Error|Exception|Warning|dlopen|dlerror)\b.*undefined symbol: (?P<missing>[\w$.@?]*\w)'
      - '(?:Symbol not found: |symbol not found in flat namespace .)_(?P<missing>\w+)'
      - 'Error relocating (?P<object>\S+): (?P<missing>\w+): symbol not found'
      - 'procedure entry point (?P<missing>\S+) could not be located'
      - '\.so[\d.]*: undefined symbol:$'  # a terminal moved the name to the next line
    continues: ['^\s*_\w+(?:$| in )']
    later: ['(?P<missing>\w+)']
    unless: ['\b(?:l?ld|mold)(?:-link)?(?:\.exe)? ?: (?:error|warning)', '^(?:HEAD is now at|Applying:|SKIPPED|\++) ']
    explains: [import-error, missing-dll]
    recoverable: true

  - name: load-warning
    kind: load
    role: suspect
    text: [cannot open shared object file]
    match: ['(?i:warn).*?(?P<library>[^\s''"(:]+): cannot open shared object file']
    unless: [MIOpen]

  - name: network-retry
    kind: infrastructure
    role: suspect
    summary: network failure
    text: [Retrying (Retry(, Could not fetch URL, "W: Failed to fetch", Failed to download action, "failed: Connection", "failed: Network is"]
    match: ['Retry\(total=(?P<retries_left>\d+)', '']
    explains: [no-distribution, system-package]

  - name: object-path-length
    kind: infrastructure
    role: suspect
    summary: a path is too long
    text: [cannot be safely placed under this directory]

  - name: compiler-test
    kind: configure
    role: symptom
    text: [" - broken", " -- broken"]
    match: ['^-- Check for working \w+ compiler']

  - name: script-exit
    role: wrapper
    text: ["+ exit "]
    match: ['^(?P<verdict>\+) exit [1-9]\d*$', '^\++ exit [1-9]\d*$']
    recoverable: true

  - name: warning
    role: ignore
    match:
      - '(?i)(?:^(?:\S+ ){0,3}?|[:)] )(?:\S*warn(?:ing)?|note|remark|hint|message)(?: [A-Z]+\d+| #[\w-]+)? ?:|: Warning \[|警告'
      - '^\[?W(?:ARN(?:ING)?|\d{3,4})\b|^##\[warning|\blevel=(?:warn|info|debug)|^(?:INFO|DEBUG)[ :]|^I\d{4} \d'
    unless: ['(?i)error(?: [A-Z]+\d+)? ?: .*(?:warn|note|remark|hint|message|警告)', '^(?:E|FAILED|FAIL:|\[FAIL\]) ', '(?i)(?:error|exception) message',
             '^[\w.]*(?:Error|Exception): ']

  - name: quoted-source
    role: ignore
    match:
      - '^\d* *\| |^(?:> +)?(?:raise|assert|except|if|elif|return|with|echo|printf|grep|throw|case) |^(?:print|self\.\w+)\(|^(?:// |# |#define )'
      - '^[\w:.<>* =&-]+\(.*(?:\);|\) \{|\\)$'
      - '^(?:[\w.<>*&\[\] -]|::)+(?:\w\(| [=!]?= ).*[;,{]$'
    unless: ['^[^"]*error(?: [A-Z]+\d+)? ?: ', '^[^"]*: (?:undefined reference to|multiple definition of) [`'']',
             '^# (?:\S*/)?(?:ld(?:\.\w+)?|collect2): ', '^\|.*\| *FAIL(?:ED)? *\|$|^(?:FAIL(?:ED)?:|\[FAIL\]) ']

  - name: prose  # advice and conditions, in a first sentence with none of a tool's punctuation
    role: ignore
    match:
      - '^(?:[-*] )?(?:[\w''`/,()-]+ )*(?i:if|where|whenever|unless|whether|should|may|might|usually|often|sometimes|in case)(?: [^\s:]+){3}'
      - '^(?:[-*] )?(?:This|These|Tip:|See|For|Make sure|Consider|Try|When|To)(?: [^\s:]+){5}'
      - '^(?:[A-SU-Z][a-z]*(?: [a-z-]+,?){7,}|The(?: [A-Za-z-]+)+, (?:so|and|but)(?: [a-z-]+,?)+)\.$'
    unless: ['^(?:E |[Ee]rror|ERROR|[Ff]ail|[Ff]atal|FAIL|Unable|Could not|Cannot|No |Not |Insufficient|Access|Build|Command|Job|Operation|This system does not)', 'Long Path']

  - name: trace-or-commit-subject
    role: ignore
    match: ['^\++ [^T]|^##\[(?:group|command|debug)\]|^(?:HEAD is now at|Previous HEAD position was|Applying:|Subject:|\[[\w/. -]+ [0-9a-f]{7,}\]|[0-9a-f]{7,40}) ']

  - name: went-well
    role: ignore
    match:
      - '^(?:SKIPPED|XFAIL|PASSED|RERUN)\b|(?:::\S+|\]) (?:SKIPPED|XFAIL|PASSED)\b|\.\.\. (?:ok$|skip|expected failure)'
      - '^\[ +(?:RUN|OK|SKIPPED) +\] \S+(?: \(\d+ ms\))?$|^-- (?:Performing Test|Looking for|Installing:|Up-to-date:) '
