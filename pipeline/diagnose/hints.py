"""Errors that no rule knows: whether a line is one, and its probable kind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.diagnose.hits import Hit, Line
from pipeline.diagnose.lines import indentation
from pipeline.diagnose.rule import Rule, search

_ERROR_WORDS = (
    r"(?i)(?:^|[\s:\[(])(?:\w*(?:error|exception)(?: ?:|\]| [a-z]{2})|(?:fatal|fail(?:ed|ure)|cannot|can't|could not"
    r"|couldn't|unable to|not found|denied|refused|timed out|segfault|abort(?:ed|ing)|hung|invalid|mismatch(?:ed)?"
    r"|unrecogni[sz]ed|unsupported|(?:does|did) not (?:exist|match)|is required)(?:[\s:.,!]|$))",
)
_HARMLESS = (
    r"(?i)^(?:-- |checking |\[ *\d+(?:%|/\d+)\])|\b(?:0|no|without) (?:\w+ )?(?:error|fail)"
    r"|(?:errors?|fail\w*) ?[:=] *0| 0$|\bexpected (?:error|fail)|\bas expected|   \d+$|^total "
    r"|fall(?:ing|s)? ?back|retrying|ignor|skip|continuing|optional|disabl|\binstead\b|warn|\binfo\b",
)
_SENTENCE = (r"^[A-Z][a-z]*(?: [^\s:]+){6,}$",)
_TOOL_SENTENCE = (r"^(?:Fail|Unable|Cannot|Could|Error|Fatal)| is required",)
_UNKNOWN = Rule("complaint", role="suspect")
# How any tool ends on a failure. Only a log's last lines are tried, so these need no phrases.
_RECOVERS = r"(?i)retry|ignor|expected|continuing|warn|known|allowed|^(?:-- |checking |\++ )"
_VERDICTS = (
    Rule(
        "failed-tests",
        kind="test",
        role="symptom",
        match=(
            r"(?i)(?:^(?:# )?|, )(?:tests? )?fail(?:ed|ures?)? *[:=] *[1-9]\d*(?:$|,)|^Tests run: .*Errors: [1-9]",
            r"(?i)(?:^|[,:*] |\band )[1-9]\d* (?:tests? )?(?:failed|failures?|fails locally)(?:$|[.,])",
            r"^\S+\.py [.sx]*[FE][.sxFE]* +\[ *\d+%\]$",
        ),
        unless=(_RECOVERS,),
    ),
    Rule(
        "verdict",
        role="wrapper",
        match=(
            r"(?i)\b(?:exit(?:ed)?(?: with)?(?: (?:exit )?(?:code|status))|exit_?code|exited with|rc=)[ :=']*-?[1-9]",
            r"(?i)\bnon-zero (?:exit )?(?:status|code)|(?:killed|terminated|exited) (?:by|on|with) signal",
            r"(?:^|\d +)(?:Aborted|Bus error|Illegal instruction|Floating point exception)(?:$|  |:|\./)",
            r"(?:^|\s)(?:FAILED|FAILURE|ABORTED|UNSTABLE)(?:$|[!.]|: +(?:[^0 ]|0\.))",
            r"^\W*(?:ERROR|FATAL|Error): .*(?:failed|exited)|(?i:\b(?:validation|verification) failed)",
            r"^\S+: \*\*\* |not remade because of errors|^npm (?:ERR!|error) |^Found [1-9]\d* errors?\b",
            r"^thread .* panicked at|^panic: |^Exception in thread \"|^F\d{4} \d\d:|^At .*:\d+ char:\d+$",
            r": line \d+: .*unbound variable$|^Terminated$",
        ),
        unless=(_RECOVERS,),
    ),
)


def hint_for(hit: Hit, rules: Sequence[Rule]) -> Hit | None:
    """Returns a probable kind for the line. Prose that a script prints for its reader gives none."""
    said, output = hit.text.strip(), hit.captures.get("output") or hit.captures.get("step")
    if not hit.annotated and search(_SENTENCE, said) is not None and search(_TOOL_SENTENCE, said) is None:
        return None
    if "step" in hit.captures:
        said = "linking" if "linking" in hit.captures else ""
    making = output or ("metadata" if hit.raised_in == "configure" else None)
    subject = f"{said} (making {making})" if making else said
    rule = next((rule for rule in rules if rule.role == "hint" and rule.holds(subject)), None)
    if rule is None:
        return None
    return replace(hit, rule=rule, captures={"output": output} if output else {}, details=[])


def verdicts(lines: Sequence[Line], rules: Sequence[Rule], *, after: int) -> Iterator[Hit]:
    """The lines past line `after` that count failures, or give an exit status or a signal."""
    silenced = [rule for rule in rules if rule.role == "ignore"]
    for number, text in lines:
        said = text.strip().removeprefix("# ")  # some harnesses print their totals as comments
        rule = next((rule for rule in _VERDICTS if number > after and rule.holds(said)), None)
        if rule and not any(other.holds(said) for other in silenced):
            yield Hit(rule, number, text, {})


def error_like_lines(lines: Sequence[Line], rules: Sequence[Rule], *, after: int = 0) -> Iterator[Hit]:
    """The lines past line `after` that sound like an error."""
    noise = [rule for rule in rules if rule.role in ("ignore", "wrapper")]
    warning_margin = None  # what is indented under a warning belongs to it
    for number, text in lines:
        if warning_margin is not None and indentation(text) > warning_margin:
            continue
        said = text.strip()
        warning_margin = indentation(text) if "warning" in said.lower() else None
        is_error_like = number > after and search(_ERROR_WORDS, said) is not None and search(_HARMLESS, said) is None
        if is_error_like and not any(rule.holds(said) for rule in noise):
            yield Hit(_UNKNOWN, number, text, {})
