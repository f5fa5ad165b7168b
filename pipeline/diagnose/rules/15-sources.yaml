# git and patch. Their messages quote commit subjects, which may name any error, so they come early.
rules:
  - name: conflict
    kind: patch
    text: [CONFLICT (]
    match: ['CONFLICT \([\w/ -]+\): ']

  - name: patch-does-not-apply
    kind: patch
    text: ["error: patch failed: ", patch does not apply, does not exist in index, already exists in working directory, already exists in index,
           does not match index, corrupt patch at line, No valid patches in input, "error: unrecognized input", patch fragment without header,
           Patch format detection failed, cannot apply binary patch, sha1 information is lacking, lacks the necessary blob, " FAILED at ", "NOT MERGED at",
           "can't find file to patch", "Reversed (or previously applied) patch", malformed patch at line, Only garbage was found,
           "patch: **** ", would be overwritten by, "Rejected hunk #", "' with conflicts", "Patch is empty", "can't open patch",
           "File to patch:", No file to patch, "git diff header lacks filename", unexpectedly ends in middle of line, "(different line endings)",
           "error: could not build fake ancestor", "error: removal patch leaves"]
    unless: ['^(?:[^H]|H[^u])* FAILED at ', 'No space left|name too long']
    explains: [cmake-error]

  - name: patching-stopped
    kind: patch
    role: symptom
    text: [Patch failed at, "ould not apply ", "ould not revert ", Automatic merge failed, Failed to merge in the changes, hunks FAILED, hunk FAILED,
           hunks ignored, hunk ignored, previous cherry-pick is now empty, you have unmerged files, "is a merge but no -m option",
           "does not apply (enforce", Failed to apply patch, failed to apply patch, Patch application has failed, Applying patch failed,
           "cherry-pick failed", "revert failed", "The patch does not apply", "because you have unmerged",
           "error: cannot rebase", "error: cannot pull with rebase", previous rebase directory, "Dirty index: cannot apply", "Merge conflict in ",
           you need to resolve your current index, "Not possible to fast-forward", "Unmerged paths:"]
    unless: ['[hWw]ould not (?:apply|revert)']

  - name: git
    kind: patch
    role: symptom
    summary: the sources could not be checked out
    text: [not our ref, reference is not a tree, "couldn't find remote ref", did not match any file(s) known to git, "fatal: bad object",
           "fatal: bad revision", not found in upstream, "fatal: invalid reference", unable to read tree, Unable to checkout, but it did not contain,
           No url found for submodule, "fatal: repository '", "Clone of '", "a second time, aborting",
           Failed to recurse into submodule, Unable to find current revision, unadvertised object,
           refusing to merge unrelated histories, Please tell me who you are, Could not read from remote repository]

  - name: clone-failed
    kind: patch
    role: symptom
    summary: the sources could not be checked out
    text: ["fatal: clone of"]
    recoverable: true  # git tries each submodule twice
