# For an error that no other rule knows: what it talks about, or what its step was making. The first that fits wins.
rules:
  - name: making-a-checkout  # the stamp files of ExternalProject, FetchContent and TheRock name their step
    kind: patch
    role: hint
    summary: probably a patch or checkout failure
    match: ['^ \(making \S*(?:-patch|/patch\.stamp)\)$']

  - name: making-a-download
    kind: infrastructure
    role: hint
    summary: probably a network failure
    match: ['^ \(making \S*-(?:download|update)\)$']

  - name: about-patching
    kind: patch
    role: hint
    summary: probably a patch or checkout failure
    match:
      - '(?i)(?:^|\s)(?:patch(?:es|ing)?|hunks?|rebase|cherry-pick|merge conflict|unstaged changes|submodule path)\b|\.(?:patch|rej)\b|[''/\\]patch(?:\.exe)?'', '
      - '\bgit(?:\.exe)?\b.*[ ''](?:am|apply|rebase|cherry-pick|revert|merge|checkout)[ '']'
    unless: ['did not complete successfully|returned a non-zero code']

  - name: about-network
    kind: infrastructure
    role: hint
    summary: probably a network failure
    match:
      - '(?i)(?:^|\s)(?:(?:down|up)load(?:ing|ed)?|fetch(?:ing)?|connect(?:ion|ing)?|network|registry|mirrors?|proxy|DNS|TLS|SSL|HTTPS?|pull(?:ing)?|cloning)(?:[\s:.,]|$)'
      - '^[\w.]*(?:HTTP|URL|SSL|Connect|Proxy|Download|Network)\w*(?:Error|Exception)|\bgit(?:\.exe)?\b.*[ ''](?:clone|fetch)[ '']'
    unless: ['(?i)message bus|to socket|pull request', &command 'did not complete successfully|returned a non-zero code|CalledProcessError|Command errored out']

  - name: about-the-machine
    kind: infrastructure
    role: hint
    summary: probably a fault of the machine
    match: ['(?i)(?:^|\s)(?:runner|docker|container|daemon|disk ?(?:space)?|quota|timed out|time-?out|s?ccache|credentials?|ulimit|file ?system|not permitted|resource busy|broken pipe)(?:[\s:.,]|$)']
    unless: [*command]

  - name: making-a-configuration
    kind: configure
    role: hint
    summary: probably a build that is not set up
    match: ['\(making (?:\S*(?:[-/_]configure(?:\.stamp)?|build\.ninja|CMakeCache\.txt))\)$']

  - name: making-an-object
    kind: compile
    role: hint
    summary: probably a compile error
    match: ['\(making \S+\.(?:o|lo|obj|bc|hsaco|co|cubin|ptx|pch|gch)\)$']

  - name: about-linking
    kind: link
    role: hint
    summary: probably a link error
    match: ['\(making \S+\.(?:so[\d.]*|dll|pyd|exe|a|lib)\)$', '(?i)(?:^|[\s/])(?:linker|linking|l?ld(?:\.\w+|-link)?|link\.exe|relocations?)[\s:]|\bLNK\d{4}']
    unless: [*command]

  - name: about-loading
    kind: load
    role: hint
    summary: probably a library that does not load
    match:
      - '(?i)(?:load|import|open|find|locate).*\.(?:so[\d.]*|dll|pyd|dylib)\b|\.(?:so[\d.]*|dll|pyd|dylib)\b.*(?:load|not found|missing)'
      - '(?i)\b(?:dlopen|dlsym|LoadLibrary\w*|shared (?:library|object)|dynamic library|to import|not import|while importing)\b'
    unless: [*command]

  - name: about-configuring
    kind: configure
    role: hint
    summary: probably a build that is not set up
    match:
      - '(?i)(?:^|\s)(?:cmake|configur(?:e|ing|ation)|meson|pkg-config|dependenc(?:y|ies)|requirements?|environment variable|toolchain|not installed|please install|is required)(?:[\s:.,]|$)'
      - '\b[A-Z]+_(?:[A-Z]+_)*(?:PATH|HOME|ROOT|DIR|ARCH|ARCHS|TARGETS|PLATFORM)\b|\(making (?:metadata|requirements|egg_info)\)$|^E: [A-Z]'
    unless: [*command, 'cmake.* --build']

  - name: about-compiling
    kind: compile
    role: hint
    summary: probably a compile error
    match: ['(?i)(?:^|[\s/.])(?:compil\w+|hipcc|nvcc|clang|gcc|cl\.exe|ptx(?:as)?|code ?gen\w*|legalize|MLIR|LLVM|assembl\w+|hipify\w*)(?:[\s:.,]|$)',
            'not declared in this scope|undeclared identifier|no matching (?:member )?function|no member named|does not name a type|unknown type name']
    unless: [*command]

  - name: about-the-gpu
    kind: gpu-runtime
    role: hint
    summary: probably a GPU failure
    match: ['(?:^|[\s\[(])(?:(?i:GPUs?|HIP|HSA|CUDA|OpenCL|ROCm|amdgpu|kfd|VRAM|gfx\d\w+|kernel launch|[nr]ccl|miopen|(?:roc|hip|cu)(?:blas|fft|rand|solver|sparse|dnn)\w*)|(?:hip|cuda)[A-Z]\w+|hsa_\w+)(?:[\s:.,(\]]|$)|lib(?:hsa-runtime|amdhip)']
    unless: [*command]

  - name: about-tests
    kind: test
    role: hint
    summary: probably a failed test
    match: ['(?i)(?:^|\s)(?:tests?|pytest|ctest|gtest|test ?suites?)(?:[\s:.,]|$)']
    unless: [*command]
