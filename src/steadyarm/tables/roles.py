"""Column detection by name."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache


@dataclass(frozen=True)
class Words:
    """A regular expression for whole words anywhere in a column's name."""

    pattern: str

    def matches(self, name: str) -> bool:
        words = " ".join(split_words(name.replace("(", " ")))
        return re.search(rf"\b(?:{self.pattern})\b", words) is not None


#: Outcomes that nobody maximizes: "spam clicks" are not the clicks of an experiment.
ADVERSE_OUTCOMES = Words(
    r"(?:unsub|spam|complain|abus|bounc|fraud|invalid|error|fail|refund|cancel|churn|dismiss|reject"
    r"|declin|abandon|uninstall|unfollow|chargeback|accident|duplicate|suspicious|misclick)\w*"
    r"|opt(?:ed)? ?outs?|bots?|fake|junk|rage|dead|negative|lost|returned|blocked|hide|close|exit"
)
# Words that change what a column measures: "cost per click" is not a count of clicks.
_MODIFIER = re.compile(
    r"%|\b(?:per|cost|rate|value|avg|average|mean|min|max|expected|predicted|since|to|at|id|url"
    r"|time|date|timestamp|age|first|last|previous|prior|past|pre|new|returning|no|not|non)\b"
)
_COUNT_PREFIX = re.compile("^(?:total|numberof|num)")


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """A column name without case, spaces, punctuation or the "#2" that marks a duplicate."""
    return re.sub(r" #\d+$|[^\w%]|_", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """The lower-case words of a name in any naming style, without a remark in parentheses."""
    # SQL names a sum after its argument, as in "sum(clicks)".
    name = re.sub(r"(?i)^sum\((.+)\)$", r"\1", name)
    text = re.sub(r" #\d+$|(?<=.)\([^%]*\)", "", unicodedata.normalize("NFKC", name))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).replace("/", " per ").casefold()
    return tuple(re.findall(r"[^\W_]+|%", re.sub(r"(?<=\w)s?[ _](?:count|cnt)$", "s", text)))


def has_exact_name(name: str, names: str) -> bool:
    """Whether `name` is one of the comma-separated `names`, ignoring a "total" or "num" prefix."""
    key, keys = normalize_column_name(name), _normalize_names(names)
    return key in keys or _COUNT_PREFIX.sub("", key) in keys


def has_column_name(name: str, names: str) -> bool:
    """As `has_exact_name`, but a `*` before or after one of `names` matches further words."""
    words = split_words(name)
    for phrase, has_prefix, has_suffix in _list_phrases(names):
        for start in range(len(words) - len(phrase), -1, -1) if phrase[0] in words else ():
            before, after = words[:start], words[start + len(phrase) :]
            fits = (has_prefix or not before) and (has_suffix or not after)
            if fits and words[start : start + len(phrase)] == phrase:
                is_modified = _MODIFIER.search(" ".join(before + after)) is not None
                return (
                    has_exact_name(name, names)
                    if is_modified
                    else not ADVERSE_OUTCOMES.matches(name)
                )
    return has_exact_name(name, names)


@cache
def _normalize_names(names: str) -> frozenset[str]:
    return frozenset(map(normalize_column_name, names.split(",")))


@cache
def _list_phrases(names: str) -> list[tuple[tuple[str, ...], bool, bool]]:
    """Each name's words, and whether others may precede and follow them; the longest first."""
    ordered = sorted(map(str.strip, names.split(",")), key=len, reverse=True)
    phrases = ((split_words(name), name.startswith("*"), name.endswith("*")) for name in ordered)
    return [phrase for phrase in phrases if phrase[0]]


@dataclass(frozen=True)
class Role:
    """A column's purpose, and the names that identify it.

    Attributes:
        option: the option that names the column, without dashes, as in "arm".
        usual: groups of comma-separated names, where `*` matches further words. Earlier groups
            take precedence. Within a group exact names do, and other columns tie.
        given: the name that the user gave, if any. It overrides `usual`.
        varies: whether a constant column loses a tie, such as one campaign with several ads.
    """

    option: str
    usual: tuple[str, ...]
    given: str | None = None
    varies: bool = False

    def matches(self, columns: Iterable[str]) -> list[list[str]]:
        """The columns that have a name in `usual`, grouped in order of precedence."""
        remaining, groups = list(columns), []
        for names in self.usual:
            for has_name in (has_exact_name, has_column_name):
                if group := [column for column in remaining if has_name(column, names)]:
                    groups.append(group)
                    remaining = [column for column in remaining if column not in group]
        return groups
