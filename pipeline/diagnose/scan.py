"""One pass over a log, to find the lines that rules and markers recognise.

Only a line that has one of their phrases is decoded and matched.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from msgspec import structs

from pipeline.diagnose.hits import Hit, Line, Scan
from pipeline.diagnose.lines import clean, exception_in, indentation, split_prefix, streams_in, without_escapes
from pipeline.diagnose.markers import Marker, UnitMark, markers
from pipeline.diagnose.phrases import Block, Finder, Phrase
from pipeline.diagnose.rule import Rule, search
from pipeline.diagnose.tracebacks import exception_after, traceback_before
from pipeline.diagnose.units import TEST_UNITS

_ANNOTATION = "##[error]"
_NOISE = ("warning", "quoted-source", "prose", "trace-or-commit-subject")  # the CI's own mark outranks these rules
_BUDGET = 50_000  # for each phrase; once its lines have cost this much, it is no longer looked for
_ERROR_COST, _RECOVERABLE_COST = 50, 10  # any other line costs 1
_WEAK_ROLES = ("suspect", "success")  # common in good logs, and only the latest of them matter
_WEAK_KEPT = 2000
_ORDINARY_LINE = 256  # a longer line counts as several
_DETAILED_HITS = 200  # per rule: those whose neighbouring lines are read
_TRACEBACKS = 5000
_FLOOD = 100  # the same text this often is from then on counted in bulk
_FLOODS_AT_ONCE = 8
_LINE_REACH = 8192  # how far a line is followed to either side of a phrase
_CONTEXT_BYTES = 32768
_LINES_BEFORE = 12
_LINES_AFTER = 40
_LAST_LINES = 20
_FREQUENT_LINES = 8  # those read on either side of an error


def scan(blocks: Iterable[bytes], rules: Sequence[Rule]) -> Scan:
    scanner = _Scanner([rule for rule in rules if rule.role != "hint"])
    for block, following in pairwise(chain(scanner.unspent.survey(map(without_escapes, blocks)), [Block(b"")])):
        scanner.read(block, following.data)
    return scanner.finish()


class _Window:
    """A block with its neighbours, and the numbers of its lines."""

    def __init__(self, previous: bytes, data: bytes, following: bytes, line: int) -> None:
        self.previous, self.data, self.following = previous, data, following
        self._line, self._counted = line, 0

    def number(self, start: int) -> int:
        self._line += self.data.count(b"\n", self._counted, start) - self.data.count(b"\n", start, self._counted)
        self._counted = start
        return self._line

    def line_around(self, at: int) -> tuple[int, int]:
        """A carriage return ends a line too, though it adds nothing to the count."""
        start, end = max(0, at - _LINE_REACH), min(len(self.data), at + _LINE_REACH)
        for mark in (b"\n", b"\r"):
            start = self.data.rfind(mark, start, at) + 1 or start
            if (found := self.data.find(mark, at, end)) >= 0:
                end = found
        return start, end

    def before(self, start: int) -> Iterator[bytes]:
        """The lines before this one, nearest first."""
        data = self.data if start >= _CONTEXT_BYTES else self.previous + self.data[:start]
        end = start if start >= _CONTEXT_BYTES else len(data)
        limit = max(0, end - _CONTEXT_BYTES)
        end = data.rfind(b"\n", limit, end)
        while end >= 0:
            cut = data.rfind(b"\n", limit, end)
            yield data[max(cut + 1, limit) : end]
            end = cut

    def after(self, end: int) -> list[bytes]:
        data = (self.data[end : end + _CONTEXT_BYTES] + self.following[:_CONTEXT_BYTES])[:_CONTEXT_BYTES]
        return data.split(b"\n")[1:]


class _Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._rules_by_phrase = _by_phrase((rule.text, rule.any_case) for rule in rules)
        self._markers_by_phrase = _by_phrase((marker.text, False) for marker in markers())
        self._for_every_line = {index for index, rule in enumerate(rules) if not rule.text}
        rare, frequent = (
            _by_phrase((marker.text, False) for marker in markers() if marker.frequent == wanted)
            for wanted in (False, True)
        )
        self.unspent, self._frequent = Finder(self._rules_by_phrase | rare), Finder(frequent)
        self._finders = self.unspent, self._frequent
        self._hits: list[Hit] = []
        self._weak_hits: deque[Hit] = deque(maxlen=_WEAK_KEPT)
        self._failed_units: deque[Hit] = deque(maxlen=_WEAK_KEPT)
        self._marks: dict[tuple[int, str], UnitMark] = {}
        self._per_rule: Counter[str] = Counter()
        self._spent: Counter[Phrase] = Counter()
        self._per_ending: Counter[int] = Counter()
        self._floods: dict[bytes, Hit] = {}
        self._previous = b""
        self._line = 1
        self._frequent_wanted = 0  # since the last error
        self._last_error = 0  # its line
        self._tracebacks = 0

    def read(self, surveyed: Block, following: bytes) -> None:
        window = _Window(self._previous, surveyed.data, following, self._line)
        position, done = 0 if self._floods else surveyed.clear, 0
        for ending in list(self._floods):
            window.data = self._without_flood(window.data, ending)
        while (at := self.unspent.first_in(window.data, position)) is not None:
            start, position = window.line_around(at)
            self._read_frequent_after(window, done, start)
            done = position
            if (hit := self._read_line(window, start, position)) is None:
                continue
            if self._starts_flood(ending := window.data[at : position + 1], hit):
                window.data = window.data[:position] + self._without_flood(window.data[position:], ending)
        self._read_frequent_after(window, done, len(window.data))
        self._line += surveyed.newlines
        self._previous = (self._previous + surveyed.data[-_CONTEXT_BYTES:])[-_CONTEXT_BYTES:]

    def finish(self) -> Scan:
        ending = _last_lines(reversed(self._previous.split(b"\n")), self._line)
        # A traceback's header stands for its exception, unless a rule recognised that line itself.
        hits = [*self._hits, *self._weak_hits]
        recognised = {hit.line for hit in hits if "header" not in hit.captures}
        hits = [hit for hit in hits if "header" not in hit.captures or hit.line not in recognised]
        marks = [self._marks[key] for key in sorted(self._marks)]
        last_line = ending[-1].number if ending else self._line - 1
        return Scan(sorted(hits, key=lambda hit: hit.line), marks, ending, last_line, list(self._failed_units))

    def _read_line(self, window: _Window, start: int, end: int) -> Hit | None:
        raw = window.data[start:end]
        prefix, text = split_prefix(raw)
        phrases = self._phrases_in(raw, text)
        number = window.number(start)
        marked = self._mark(number, text, phrases)
        hit = self._recognise(number, text, phrases, annotated=_ANNOTATION in prefix)
        if hit is None and (unit := next((marker.unit for marker in marked if marker.outcome == "failed"), None)):
            rule = Rule("unit-failed", kind="test" if unit in TEST_UNITS else "unclassified", role="wrapper")
            self._failed_units.append(Hit(rule, number, text, {}, streams=streams_in(prefix)))
        if hit is None or hit.rule.role == "ignore":
            self._charge([phrase for phrase in phrases if phrase in self._markers_by_phrase], bool(marked), raw)
            return None
        hit.streams = streams_in(prefix)
        rule = hit.rule
        (self._weak_hits if rule.role in _WEAK_ROLES else self._hits).append(hit)
        cost = 1 if rule.role in _WEAK_ROLES else _RECOVERABLE_COST if rule.recoverable else _ERROR_COST
        own = [phrase for phrase in phrases if phrase[0].decode() in rule.text]
        hit.last_read = self._charge(own, cost * (1 + len(text) // _ORDINARY_LINE), raw)
        if rule.role != "success":
            self._read_frequent_before(window, start, number)
            self._read_neighbours(hit, window, start, end)
        return hit

    def _phrases_in(self, raw: bytes, text: str) -> set[Phrase]:
        both = b"%s\n%s\n" % (raw, text.lstrip().encode())
        return set().union(*(finder.all_in(both) for finder in self._finders))

    def _recognise(self, number: int, text: str, phrases: set[Phrase], *, annotated: bool) -> Hit | None:
        line = text.lstrip()
        exception, is_noise = exception_in(line), False
        for index in sorted(self._for_every_line.union(*(self._rules_by_phrase.get(p, ()) for p in phrases))):
            rule = self._rules[index]
            if is_noise and _ANNOTATION not in rule.text:
                continue
            captures = rule.captures(exception) if exception not in (None, line) and rule.role != "ignore" else None
            if captures is not None or (captures := rule.captures(line)) is not None:
                if is_noise := annotated and rule.name in _NOISE:  # the line names no cause, but the step failed
                    continue
                hit = Hit(rule, number, text, {}, raised=exception is not None, annotated=annotated)
                hit.take(captures)
                return hit
        return None

    def _mark(self, number: int, text: str, phrases: set[Phrase]) -> list[Marker]:
        marked = []
        for index in sorted(set().union(*(self._markers_by_phrase.get(phrase, ()) for phrase in phrases))):
            marker = markers()[index]
            if (captures := search(marker.match, text.lstrip())) is not None:
                self._marks.setdefault((number, marker.unit), UnitMark(number, marker, captures.get("name", "")))
                marked.append(marker)
        return marked

    def _mark_frequent(self, number: int, raw: bytes) -> bool:
        text = clean(raw[-_LINE_REACH:])
        return bool(self._mark(number, text, self._phrases_in(raw[-_LINE_REACH:], text)))

    def _read_frequent_after(self, window: _Window, position: int, limit: int) -> None:
        """The first frequent markers after an error say how its unit ended."""
        while self._frequent_wanted and (at := self._frequent.first_in(window.data, position, limit)) is not None:
            start, position = window.line_around(at)
            marked = self._mark_frequent(window.number(start), window.data[start:position])
            self._frequent_wanted = max(0, self._frequent_wanted - (_FREQUENT_LINES // 2 if marked else 1))

    def _read_frequent_before(self, window: _Window, start: int, number: int) -> None:
        """The last frequent marker before an error says which unit it is in."""
        unread = zip(range(number - 1, self._last_error, -1), window.before(start), strict=False)
        candidates = ((line, raw) for line, raw in unread if self._frequent.first_in(raw + b"\n") is not None)
        any(self._mark_frequent(line, raw) for line, raw in islice(candidates, _FREQUENT_LINES))
        self._last_error, self._frequent_wanted = number, _FREQUENT_LINES

    def _charge(self, phrases: list[Phrase], cost: int, raw: bytes) -> bool:
        """True if that used up the budget of a phrase."""
        self._spent.update(dict.fromkeys(phrases, cost))
        if not any(self._spent[phrase] >= _BUDGET and phrase in self.unspent.phrases for phrase in phrases):
            return False
        # A phrase that shares the line, such as "error: ", would go on stopping the search at each of them.
        spent = self.unspent.all_in(raw).union(phrases)
        self.unspent = Finder(phrase for phrase in self.unspent.phrases if phrase not in spent)
        return True

    def _starts_flood(self, ending: bytes, hit: Hit) -> bool:
        # The same recoverable error may be harmless in a hundred tests, and the cause in the next.
        if hit.rule.recoverable and self._marks:
            return False
        self._per_ending[hash(ending)] += 1
        if self._per_ending[hash(ending)] < _FLOOD or len(self._floods) == _FLOODS_AT_ONCE or ending[-1] not in b"\r\n":
            return False
        self._floods[ending] = hit
        return True

    def _without_flood(self, block: bytes, ending: bytes) -> bytes:
        """Counts the lines that end so, and blanks that ending. Line numbers stay as they were."""
        rest = block.replace(ending, ending[-1:])
        if len(rest) == len(block):
            del self._floods[ending]
        else:
            self._floods[ending].repeats += (len(block) - len(rest)) // (len(ending) - 1)
        return rest

    def _read_neighbours(self, hit: Hit, window: _Window, start: int, end: int) -> None:
        if (hit.raised or "header" in hit.captures) and self._tracebacks < _TRACEBACKS:
            self._tracebacks += 1
            _read_traceback(hit, window, start, end)
        self._per_rule[hit.rule.name] += 1
        if self._per_rule[hit.rule.name] > _DETAILED_HITS:
            return
        if hit.rule.earlier:
            _read_earlier(hit, islice(window.before(start), _LINES_BEFORE))
        if hit.rule.continues:
            _read_later(hit, window.after(end)[:_LINES_AFTER])
        if hit.rule.role in ("wrapper", "symptom") and not hit.raised:
            hit.preceding = _last_lines(window.before(start), hit.line - 1)


def _by_phrase(owners: Iterable[tuple[Sequence[str], bool]]) -> dict[Phrase, list[int]]:
    indexes: dict[Phrase, list[int]] = {}
    for index, (texts, any_case) in enumerate(owners):
        for text in texts:
            indexes.setdefault((text.encode(), any_case), []).append(index)
    return indexes


def _last_lines(backwards: Iterable[bytes], number: int) -> list[Line]:
    lines = (Line(number - distance, clean(raw[-_LINE_REACH:])) for distance, raw in enumerate(backwards))
    return list(islice((line for line in lines if line.text.strip()), _LAST_LINES))[::-1]


def _read_traceback(hit: Hit, window: _Window, start: int, end: int) -> None:
    earlier: Iterable[str] = map(clean, window.before(start))
    if "header" in hit.captures:
        following = window.after(end)
        if (found := exception_after(hit.text, map(clean, following))) is None:
            hit.rule, hit.raised = structs.replace(hit.rule, role="wrapper"), False  # it is cut off
            return
        distance, exception = found
        earlier = chain(map(clean, reversed(following[: distance - 1])), [hit.text], earlier)
        hit.line, hit.text, hit.raised = hit.line + distance, exception, True
    hit.traceback = traceback_before(hit.text, earlier)


def _read_earlier(hit: Hit, backwards: Iterable[bytes]) -> None:
    for line in map(clean, backwards):
        if (captures := search(hit.rule.earlier, line.lstrip())) is not None:
            hit.before = [line]
            hit.take(captures)
            return


def _read_later(hit: Hit, lines: list[bytes]) -> None:
    margin = indentation(hit.text)  # pip indents all that a build prints
    for line in map(clean, lines):
        inside = line[min(margin, indentation(line)) :]
        if search(hit.rule.continues, inside) is None:
            break
        hit.after.append(line)
        hit.take(search(hit.rule.later, inside) or {})
    while hit.after and not hit.after[-1]:
        hit.after.pop()
