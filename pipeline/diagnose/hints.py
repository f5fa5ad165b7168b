"""A probable kind for an error that no rule knows, from its wording and from what its step was making."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.diagnose.hits import Hit, Line
from pipeline.diagnose.lines import indentation
from pipeline.diagnose.rule import Rule, search

_COMPLAINT = (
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


def hint_for(hit: Hit, rules: Sequence[Rule]) -> Hit | None:
    """Returns a probable kind for the line. Prose that a script prints for its reader gives none."""
    said, output = hit.text.strip(), hit.captures.get("output") or hit.captures.get("step")
    if not hit.annotated and search(_SENTENCE, said) is not None and search(_TOOL_SENTENCE, said) is None:
        return None
    if "step" in hit.captures:
        said = "linking" if "linking" in hit.captures else ""
    making = output or ("metadata" if hit.traceback and hit.traceback.kind == "configure" else None)
    subject = f"{said} (making {making})" if making else said
    rule = next((rule for rule in rules if rule.role == "hint" and rule.holds(subject)), None)
    if rule is None:
        return None
    return replace(hit, rule=rule, captures={"output": output} if output else {}, details=[])


def complaints(lines: Sequence[Line], rules: Sequence[Rule], *, after: int = 0) -> Iterator[Hit]:
    """The lines past line `after` that sound like an error."""
    noise = [rule for rule in rules if rule.role in ("ignore", "wrapper")]
    warning_margin = None  # what is indented under a warning belongs to it
    for number, text in lines:
        if warning_margin is not None and indentation(text) > warning_margin:
            continue
        said = text.strip()
        warning_margin = indentation(text) if "warning" in said.lower() else None
        complains = number > after and search(_COMPLAINT, said) is not None and search(_HARMLESS, said) is None
        if complains and not any(rule.holds(said) for rule in noise):
            yield Hit(_UNKNOWN, number, text, {})
