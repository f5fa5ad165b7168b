# GNU ld, gold, ld.lld, lld-link, link.exe and the device linkers. MSVC's messages are translated, so only their codes count.
rules:
  - name: relocation-overflow
    kind: link
    summary: the output is too large for its relocations
    text: [relocation truncated to fit, " out of range", relocation overflow, failed to convert GOTPCREL, "PC-relative offset overflow"]
    match:
      - '(?P<message>relocation truncated to fit: \w+)'
      - '(?P<message>relocation \w+ out of range)'
      - 'relocation (?:overflow|out of range)|failed to convert GOTPCREL|offset overflow'

  - name: undefined-symbol
    kind: link
    summary: undefined symbol
    text: [undefined symbol, undefined hidden symbol, undefined protected symbol, undefined internal symbol, "undefined reference: ",
           "undefined reference due to"]
    match:
      - 'error ?: (?:.*: )?undefined (?:\w+ )?symbol: (?P<missing>.+)'
      - 'error: undefined reference(?: due to \S+)?: (?P<missing>.+)'
    continues: ['^>>>']
    later:
      - '^>>> referenced by (?:\S+ \()?(?P<file>(?:[A-Z]:)?[^:(]+):(?P<line>\d+)\)?$'
      - '^>>> +(?:referenced by )?(?P<object>\S.*?\.(?:o|obj|so[\d.]*|lib|a|bc)(?:\([^()]+\))?)(?::|$| \(dis)'

  - name: undefined-reference
    kind: link
    summary: undefined symbol
    text: [undefined reference to, reference to undefined symbol, référence au symbole non défini, Undefined reference to, "undefined references to",
           Nicht definierter Verweis auf, référence indéfinie vers, 未定义的引用, "isn't defined", "referencia a `"]
    match:
      - '(?P<file>[^\s:]+\.(?:c|cc|cpp|cxx|cu|hip|h|hpp|cuh)):(?P<line>\d+)(?::\(\S+\))?: (?:error: )?undefined reference to [`''](?P<missing>.+?)''(?:,|$)'
      - '(?P<object>[^\s:]+\.(?:o|obj|so[\d.]*|a\([^()]+\)))(?:[:(].*)?: (?:error: )?undefined reference to (?:symbol )?[`''](?P<missing>.+?)''(?:,|$)'
      - 'Undefined reference to ''(?P<missing>[^'']+)''(?: in ''(?P<object>[^'']+)'')?'
      - 'undefined references? to (?:symbol )?[`''"](?P<missing>.+?)(?:[''"](?:,|$| follow)|$)'
      - '(?P<object>[^\s:]+): undefined reference to (?P<missing>.+?)(?: \[--no-allow-shlib-undefined\])?$'
      - 'hidden symbol [`''](?P<missing>.+)'' isn''t defined'
      - '(?:Verweis auf|indéfinie vers|undefined symbol|non défini|referencia a) [`«»] ?(?P<missing>.+?) ?[''«»]'
      - '对''(?P<missing>.+)''未定义的引用'
    unless: ['warning: ']
    earlier: ['(?P<object>[^\s:]+): [Ii]n function ']

  - name: unresolved-external
    kind: link
    summary: undefined symbol
    text: [LNK2019, LNK2001, LNK2028]
    match:
      # A C name, after the words of a language that is known, or of one that is not written in ASCII.
      - '^(?:(?P<object>.+?) ?: error |.*?)LNK\d+[^"]*?(?:external symbol|externo(?: \S+ resolvido| sin resolver)?|externe non \S+|esterno|zewn\S+) (?P<missing>[\w?@$]+)(?:$|[\s,])'
      - '^(?:(?P<object>.+?) ?: error |.*?)LNK\d+ ?:(?:[^[:ascii:]]|[ ?])*[^[:ascii:]] ?(?P<missing>[\w?@$]+)(?:$|[ ,]|[^[:ascii:]])'
      - '^(?:(?P<object>.+?) ?: error |.*?)LNK\d+[^"]*"(?P<missing>[\w?@$]+)"'
      - '\tLNK\d+\t[^"?]*(?P<missing>\?[\w?@$]+@[\w?@$]*)'  # Visual Studio's error list
      # A C++ name: mangled if that is there, or else as it is printed.
      - '^(?:(?P<object>.+?) ?: error |.*?)LNK\d+[^"]*""?[^"]*" ?\((?P<missing>(?:__imp_)?\?[^\s)]+)\)'
      - '^(?:(?P<object>.+?) ?: error |.*?)LNK\d+[^"]*""?(?P<missing>[^"]+)'
      - '^(?:(?P<object>.+?) ?: error |.*?)LNK\d+ ?: .*?(?P<missing>[\w?@$]*(?:[_?@]|[a-z][A-Z])[\w?@$]*)'
      - '^(?:(?P<object>.+?) ?: error |.*?)LNK\d+ ?: (?:.*\W)?(?P<missing>\w+)$'

  - name: undefined-symbols-apple
    kind: link
    summary: undefined symbol
    text: ['", referenced from:']
    match: ['^"_?(?P<missing>.+)", referenced from:']

  - name: unresolved-device-function
    kind: link
    summary: undefined symbol
    text: [Unresolved extern function]
    match: ['Unresolved extern function ''(?P<missing>[^'']+)''']

  - name: duplicate-symbol
    kind: link
    summary: defined more than once
    text: [duplicate symbol, multiple definition of, Multiple definition of, LNK2005, symbol multiply defined]
    match:
      - '^duplicate symbol ''?_?(?P<message>(?P<symbol>.+?))''? in:$'
      - 'error ?: duplicate symbol: (?P<message>(?P<symbol>.+?))(?: in \S+ and in \S+)?$'
      - '[Mm]ultiple definition of [`''](?P<message>(?P<symbol>.+?))''(?:;|$| in )'
      - 'error LNK2005 ?: (?P<message>(?P<symbol>[\w?@$]+)) '
      - 'error LNK2005 ?: [^"]*""?(?P<message>(?P<symbol>[^"]+))"'
      - 'globals named ''(?P<message>(?P<symbol>[^'']+))'''
    continues: ['^>>>|first defined here$|previous definition here$']

  - name: missing-library
    kind: link
    text: [cannot find -l, unable to find library, library not found for, "ld: library '", could not open, cannot open, cannot find,
           LNK1181, LNK1104, 找不到 -l, "kann -l", "bin/ld: ", "bin/ld : ", "compat/ld: "]
    match:
      - '(?:cannot find|unable to find library|library not found for|找不到|kann) (?P<library>-l\S*[^\s:])'
      - 'LNK1(?:181|104)\b.*?[''"«] ?(?P<library>[^''"«»]+\.\w+) ?[''"»]'
      - 'LNK1(?:181|104)\b.*?(?P<library>[\w.+-]+\.(?:lib|obj|dll|exe|pyd))'
      - '(?:\bl?ld(?:\.\w+|-link)?|\blink)(?:\.exe)? ?: (?:error ?: )?(?:could not open|cannot open|cannot find|library) ''?(?P<library>(?:[A-Z]:)?[^'':]+\.\w+|\w+'')'
      - '/ld ?: [^/]*(?:^|\s)(?P<library>-l\S*[^\s:])'  # in any language
    unless: [cannot open output file, cannot find entry symbol, 'warning: |skipping incompatible']

  - name: missing-link-input
    kind: link
    text: [o such file or directory, missing and no known rule, No rule to make target]
    match:
      - '(?:error: no such file or directory: |ninja: error: |No rule to make target )[`''](?P<library>[^'']+\.(?:so[\d.]*|a|lib))'''
      - 'error: no such file or directory: ''(?P<library>[^'']+\.(?:o|obj))'''
      - '(?:\+\+|cc)(?:-\d+)?: error: (?P<library>\S+\.(?:so[\d.]*|a|o)): [Nn]o such file'

  - name: hidden-symbol
    kind: link
    text: [is referenced by DSO, version node not found, "undefined version", "' referenced in section"]
    match: ['(?:symbol [`'']?|`)(?P<symbol>[^'']+)']

  - name: version-script
    kind: link
    text: [version script assignment of]
    match: ['error: version script assignment of .* to symbol ''(?P<symbol>[^'']+)']

  - name: not-position-independent
    kind: link
    text: [recompile with -fPI]
    match: ['(?:symbol|against) [`''](?P<symbol>[^.''][^'']*)''', '']

  - name: bad-object
    kind: link
    text: [file not recognized, file format not recognized, file truncated, File truncated, error adding symbols, is incompatible with,
           unknown file type, malformed archive]
    match: ['\bl?ld(?:\.\w+|-link)?(?:\.exe)?: |: file not recognized|: error adding symbols']
    unless: [DSO missing from command line]

  - name: linker-failed
    kind: link
    role: symptom
    text: [linker command failed, "linker (via gcc) command failed", "error: linking with `", "ld returned ", LNK1120, LNK1169, amdgcn-link command failed, final link failed, link.exe' failed,
           DSO missing from command line, "LINK: command ", "LINK Pass ", "symbol(s) not found"]
    unless: [due to signal]

  - name: linker-dump
    kind: link
    role: symptom
    summary: the linker crashed
    text: ["Program arguments: ", link command failed due to signal, linker command failed due to signal]
    match: ['arguments: \S*(?:lld|lld-link)(?:\.exe)? |due to signal']

  - name: linker-crash
    kind: link
    text: [ld terminated with signal, "ld: BFD ", internal error in, "lld: /"]
    match: ['ld terminated with|\bld(?:\.\w+)?: .*(?:internal error|assertion fail)|lld: /.*Assertion']
    explains: [compiler-crash]

  - name: linker-error
    kind: link
    text: [error LNK, "Error\tLNK", "mold: error", "mold: fatal", "ld: error", "ld: fatal", "ld: can", "ld: un", "ld: fail", "bin/ld: ", "compat/ld: ", "gnu-ld: ", "ld.exe: ", "ld.bfd: ", "ld.gold: ",
           "lld-link: ", "lld-link : ", "lld : ", "ld: attempted", "ld: read-only", "ld: section", "ld: region",
           "lld-link.exe: ", "nvlink ", "llvm-link: ", "linker-wrapper: ", "ar: error", "llvm-lib: ", "lto1: "]
    match:
      - '(?:ld|link)(?:\.\w+)? ?: .*(?:error|against|defined in).* symbol:? [`''](?P<symbol>[^'']+)'''
      - '[Ee]rror[ \t]LNK\d+|nvlink (?:error|fatal)|mold: (?:error|fatal)'
      - '(?:^|[\s/\\-])(?:l?ld(?:\.\w+|-link)?|llvm-link|llvm-lib|linker-wrapper|ar|lto1)(?:\.exe)? ?: (?:fatal )?error ?: '
      - '(?:^|[/\\-])ld(?:\.bfd|\.gold|\.exe)?: .*(?:unrecogni[sz]ed|unknown|cannot|can not|failed|error|is referenced by DSO|discarded section|too large|overflow|not found|mismatch|attempted static)'
    unless: ['warning: |too many errors|[Ii]n function ']
    continues: ['^>>>']

  - name: linker-says
    kind: link
    role: suspect  # in wording or a language that no rule knows; it counts if the link then fails
    text: ["bin/ld: ", "bin/ld : ", "bin/ld：", "compat/ld: ", "gnu-ld: ", "ld.bfd: ", "ld.exe: "]
    unless: ['(?i)warn|avertissement|aviso|警告|in function|skipping incompatible|NOTE: |-l\S+$|:$']
    explains: [linker-failed]
