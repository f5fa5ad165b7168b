"""Checks both ends and chooses the failure that tells them apart."""

from dataclasses import replace
from typing import NoReturn, TypeVar

from pipeline.bisect.graph import short
from pipeline.bisect.missing_tools import refuse_if_tool_is_missing
from pipeline.bisect.probing import Prober
from pipeline.bisect.request import BisectRequest
from pipeline.bisect.symptoms import BuildFailure, Built, Judgement, Symptom, TestFailure, symptoms_of
from pipeline.errors import BadInput, MachineError
from pipeline.text import suggestion

_Symptom = TypeVar("_Symptom", bound=Symptom)


def choose_symptom(prober: Prober) -> Symptom:
    """The bad end goes first, since it decides whether the good one needs testing."""
    request = prober.request
    good, bad, wanted = request.good, request.bad, request.finding
    at_bad = prober.build(bad, test=not wanted or wanted.startswith("test-"))
    symptoms = list(symptoms_of(at_bad, excused_too=bool(request.test)))
    if request.test:
        symptoms = [symptom for symptom in symptoms if isinstance(symptom, TestFailure)]
    if not symptoms:
        _refuse_bad_end(at_bad, bad, request.test)
    symptoms = _chosen(symptoms, request)

    at_good = prober.build(good, test=not all(isinstance(symptom, BuildFailure) for symptom in symptoms))
    for symptom in symptoms:
        if isinstance(symptom, TestFailure):
            symptom = replace(symptom, good_state=symptom.result(at_good).state)
        if symptom.judge(at_good).verdict == "good":
            return symptom
    refuse_if_tool_is_missing(good, at_good.run.findings)
    raise _good_end_error(request, symptoms[0].judge(at_good))


def choose_extension_symptom(prober: Prober) -> BuildFailure:
    """As `choose_symptom`, with preflights in the place of builds."""
    request = prober.request
    at_bad = prober.check_extensions(request.bad)
    if not at_bad.findings:
        cell = at_bad.cells[0]
        said = f"cannot be judged by preflight: {cell.reasons[0]}" if cell.reasons else "is not bad: no fault found"
        raise BadInput(f"--bad {short(request.bad)} {said}")
    symptoms = _chosen([BuildFailure(finding, "compile") for finding in at_bad.findings], request)
    at_good = prober.check_extensions(request.good)
    if symptom := next((each for each in symptoms if each.judge_by_preflight(at_good).verdict == "good"), None):
        return symptom
    refuse_if_tool_is_missing(request.good, at_good.findings)
    raise _good_end_error(request, symptoms[0].judge_by_preflight(at_good))


def _chosen(symptoms: list[_Symptom], request: BisectRequest) -> list[_Symptom]:
    known, wanted = [symptom.finding.id for symptom in symptoms], request.finding
    if wanted and wanted not in known:
        raise BadInput(f"--bad {short(request.bad)} has no finding '{wanted}'{suggestion(wanted, known[:10])}")
    return [symptoms[known.index(wanted)]] if wanted else symptoms


def _good_end_error(request: BisectRequest, judgement: Judgement) -> BadInput:
    (verdict, reason), good = judgement, request.good
    noun, age = "commit" if request.component else "version", "a newer" if request.find_fix else "an older"
    if verdict == "bad":
        return BadInput(f"--good {short(good)} is not good; name {age} {noun}. It has the same failure: {reason}")
    return BadInput(f"--good {short(good)} cannot be judged; name another {noun}. There, {reason}")


def _refuse_bad_end(built: Built, bad: str, test: str | None) -> NoReturn:
    if reason := built.why_not_built():
        raise BadInput(f"--bad {short(bad)} does not build, so leave out --test to bisect that: {reason}")
    results = {name: result.state for suite in built.suites for name, result in built.tests(suite).items()}
    shards = [shard for shards in built.suites.values() for shard in shards]
    unrun = "".join(f"; suite {shard.name} did not run: {shard.reason}" for shard in shards if not shard.commands)
    if not test:
        raise BadInput(f"--bad {short(bad)} is not bad: it builds, and no test fails{unrun}")
    if results:
        states = ", ".join(f"{name}: {state}" for name, state in list(results.items())[:3])
        raise BadInput(f"--bad {short(bad)} is not bad: the test does not fail there ({states})")
    if unrun:
        raise MachineError(f"no test that ran at --bad {short(bad)} matches '{test}'{unrun}")
    faults = "".join(f"; suite {shard.name}: {shard.reason}" for shard in shards if shard.faults)
    raise BadInput(f"no test at --bad {short(bad)} matches '{test}'{faults}")
