"""Extension of segments over the rest of their record, email or search result."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from unknow.guardrails.segmentation import TITLE_LEVEL, Segment

_SEARCH_RESULT_START = re.compile(
    r"\s*(?:\[\d+\]|(?:source|document|passage|result|chunk) ?\d*:)", re.IGNORECASE
)
_NAME_KEY = re.compile(r"(?:full )?name|customer|client|patient|employee|applicant", re.IGNORECASE)
_EMAIL_START = re.compile(r"\s*(?:(?:From|Subject):|(?:Hi|Hello|Hey|Dear)\b[^\n.?]{0,40}[,!]\s*\n)")


def extend_segment_scopes(text: str, segments: Sequence[Segment]) -> list[Segment]:
    """Merge each email in `segments` into one segment, and set `scope_end` on records and search results."""
    merged_segments = _merge_emails(text, segments)
    result_starts = [
        segment.start for segment in merged_segments if _SEARCH_RESULT_START.match(text, segment.start)
    ]
    scope_ends = dict(pairwise([*result_starts, len(text)])) if len(result_starts) > 1 else {}
    scope_ends = dict(_iter_record_spans(merged_segments)) | scope_ends
    return [
        segment._replace(scope_end=max(segment.scope_end, scope_ends.get(segment.start, 0)))
        for segment in merged_segments
    ]


def _merge_emails(text: str, segments: Sequence[Segment]) -> list[Segment]:
    merged_segments: list[Segment] = []
    email_opening = ""
    for segment in segments:
        email_start = (
            _EMAIL_START.match(text, segment.start) if segment.first_key or not merged_segments else None
        )
        # An email extends to the next heading, or to the next email with the same opening.
        if email_opening and not (
            0 < segment.level < TITLE_LEVEL or (email_start and email_start[0].strip() == email_opening)
        ):
            merged_segments[-1] = merged_segments[-1]._replace(end=segment.end)
        else:
            email_opening = email_start[0].strip() if email_start else ""
            merged_segments.append(
                Segment(segment.start, segment.end, is_mail=True) if email_start else segment
            )
    return merged_segments


def _iter_record_spans(segments: Sequence[Segment]) -> Iterator[tuple[int, int]]:
    """Yield the start of each `Name:` segment with the end of each later segment of its record.

    A record extends until a key repeats. Under a heading, it includes the subsections.
    """
    name_segment, seen_keys, heading_level, in_subsection = None, set[str](), 0, False
    for previous_segment, segment in pairwise([Segment(0, 0), *segments]):
        if 0 < segment.level < TITLE_LEVEL:
            in_subsection = 0 < heading_level < segment.level
        if _NAME_KEY.fullmatch(segment.first_key):
            name_segment, seen_keys, in_subsection = segment, set(), False
            heading_level = previous_segment.level if previous_segment.level < TITLE_LEVEL else 0
        elif name_segment and (in_subsection or (segment.first_key and segment.first_key not in seen_keys)):
            seen_keys.add(segment.first_key)
            yield name_segment.start, segment.end
        else:
            name_segment = None
