"""Checks both ends with real builds, and chooses the failure that tells them apart."""

from dataclasses import replace
from typing import NoReturn

from pipeline.bisect.probing import Prober
from pipeline.bisect.symptoms import BuildFailure, Built, Symptom, TestFailure, symptoms_of
from pipeline.errors import BadInput, MachineError
from pipeline.text import suggestion


def choose_symptom(prober: Prober, good: str, bad: str) -> Symptom:
    """The bad end goes first, since it decides whether the good one needs testing."""
    request = prober.request
    wanted = request.finding
    at_bad = prober.build(bad, test=not wanted or wanted.startswith("test-"))
    symptoms = list(symptoms_of(at_bad, excused_too=bool(request.test)))
    if request.test:
        symptoms = [symptom for symptom in symptoms if isinstance(symptom, TestFailure)]
    if not symptoms:
        _refuse_bad_end(at_bad, bad, request.test)
    if wanted:
        known = [symptom.finding.id for symptom in symptoms]
        if wanted not in known:
            raise BadInput(f"--bad {bad[:12]} has no finding '{wanted}'{suggestion(wanted, known[:10])}")
        symptoms = [symptoms[known.index(wanted)]]

    at_good = prober.build(good, test=not all(isinstance(symptom, BuildFailure) for symptom in symptoms))
    for symptom in symptoms:
        if isinstance(symptom, TestFailure):
            symptom = replace(symptom, good_state=symptom.result(at_good).state)
        if symptom.judge(at_good).verdict == "good":
            return symptom
    verdict, reason = symptoms[0].judge(at_good)
    if verdict == "bad":
        raise BadInput(f"--good {good[:12]} is not good; name an older commit. It has the same failure: {reason}")
    raise BadInput(f"--good {good[:12]} cannot be judged; name another commit. There, {reason}")


def _refuse_bad_end(built: Built, bad: str, test: str | None) -> NoReturn:
    if reason := built.why_not_built():
        raise BadInput(f"--bad {bad[:12]} does not build, so leave out --test to bisect that: {reason}")
    results = {name: result.state for suite in built.suites for name, result in built.tests(suite).items()}
    shards = [shard for shards in built.suites.values() for shard in shards]
    unrun = "".join(f"; suite {shard.name} did not run: {shard.reason}" for shard in shards if not shard.commands)
    if not test:
        raise BadInput(f"--bad {bad[:12]} is not bad: it builds, and no test fails{unrun}")
    if results:
        states = ", ".join(f"{name}: {state}" for name, state in list(results.items())[:3])
        raise BadInput(f"--bad {bad[:12]} is not bad: the test does not fail there ({states})")
    if unrun:
        raise MachineError(f"no test that ran at --bad {bad[:12]} matches '{test}'{unrun}")
    faults = "".join(f"; suite {shard.name}: {shard.reason}" for shard in shards if shard.faults)
    raise BadInput(f"no test at --bad {bad[:12]} matches '{test}'{faults}")
