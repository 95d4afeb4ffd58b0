"""The `scan` command: report matches, and optionally write redacted copies and a targets file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.output import lock_optional_output_directory
from unknow.core.paths import list_distinct_paths
from unknow.core.staging import get_staging_directory, stage_directory
from unknow.identity.target import ResolvedTarget, Target, read_targets
from unknow.reporting.formatting import format_count
from unknow.text.normalization import normalize_text
from unknow.workflows.coverage import describe_targets
from unknow.workflows.erasure.config import ScanConfig
from unknow.workflows.erasure.scan.entries import get_root_name, read_scan_entries
from unknow.workflows.erasure.scan.export import export_targets, validate_export_path
from unknow.workflows.erasure.scan.redaction import Quarantine, RedactedCopyWriter
from unknow.workflows.erasure.scan.result import CopyResult, Finding, ScanResult, UnreadPath
from unknow.workflows.erasure.scan.review import mark_kept_matches, read_kept_chunks
from unknow.workflows.erasure.scan.search import ChunkMatch, find_matches
from unknow.workflows.inputs import resolve_targets
from unknow.workflows.path_masking import create_path_masker


@define_command(ScanConfig)
def scan(config: ScanConfig) -> ScanResult:
    """Find the paragraphs and rows that are about the targets. The scanned files are only read.

    Returns:
        The result. Its verdict is "inconclusive" if nothing was found but a path could not be read in full.

    Raises:
        UnknowError: If a path is missing, an output path conflicts with an input, a copy cannot be
            written, or `keep` selects no uncertain finding.
    """
    roots = list_distinct_paths(config.paths)
    targets = resolve_targets(config.targets, config.target)
    keep = [config.keep] if isinstance(config.keep, str | PathLike) else config.keep
    selectors = sorted({str(selector).strip() for selector in keep})
    outputs = {"out": config.out, "redact_to": config.redact_to, "export": config.export}
    output_paths = {name: Path(path).resolve() for name, path in outputs.items() if path is not None}
    _validate_paths(roots, output_paths)
    mask_path = create_path_masker([] if config.show_secrets else targets)
    excluded_paths = set(output_paths.values())
    with lock_optional_output_directory(config.out), ExitStack() as staging:
        if config.redact_to is not None:
            staged_tree = staging.enter_context(stage_directory(Path(config.redact_to)))
            excluded_paths.add(get_staging_directory(Path(config.redact_to)))
        entries = read_scan_entries(roots, excluded_paths)
        kept_chunks = read_kept_chunks(entries, [target.name for target in targets])
        matches, enriched_targets = find_matches(entries, targets, kept_chunks)
        matches = mark_kept_matches(matches, selectors, kept_chunks, mask_path)
        kept_matches = [match for match in matches if match.is_kept]
        copies: list[CopyResult] = []
        quarantine_path = ""
        if config.export is not None:
            _validate_export_overwrite(Path(config.export), targets, matches)
            export_targets(Path(config.export), enriched_targets, entries, matches)
        if config.redact_to is not None:
            verification_targets = [
                ResolvedTarget.from_target(enriched, facts=original.facts)
                for original, enriched in zip(targets, enriched_targets, strict=True)
            ]
            quarantine = Quarantine(output_paths["redact_to"], staging)
            copies = RedactedCopyWriter(staged_tree, quarantine, verification_targets).write_copies(
                entries, matches
            )
            quarantine_path = mask_path(str(quarantine.path or ""))
        findings = list(
            dict.fromkeys(
                *_build_findings(match, mask_path)
                for match in matches
                if match.identity != "namesake" and not match.is_kept
            )
        )
        unread = [
            UnreadPath(path=mask_path(str(entry.path)), reason=mask_path(reason))
            for entry in entries
            for reason in entry.parsed_file.unread_reasons
        ]
        unread_paths = {item.path for item in unread}
        unread += [
            UnreadPath(path=mask_path(copy.path), reason=mask_path(copy.note))
            for copy in copies
            if copy.outcome == "unverified" and mask_path(copy.path) not in unread_paths
        ]
        file_count = sum(entry.kind == "file" for entry in entries)
        result = ScanResult(
            verdict="found" if findings else "inconclusive" if unread else "clear",
            summary=_summarize_findings(findings, unread, file_count)
            + _summarize_kept(kept_matches)
            + _summarize_copies(copies, quarantine_path),
            seed=0,
            settings={
                "paths": [mask_path(str(root)) for root in roots],
                "targets": len(targets),
                **{
                    name: mask_path(str(outputs[name]))
                    for name in ("redact_to", "export")
                    if name in output_paths
                },
                "keep": [mask_path(selector) for selector in selectors],
                "keep_uncertain": config.keep_uncertain,
                "show_secrets": config.show_secrets,
            },
            files=file_count,
            findings=findings,
            unread=unread,
            namesakes=[
                *_build_findings(match, mask_path) for match in matches if match.identity == "namesake"
            ],
            kept=list(dict.fromkeys(*_build_findings(match, mask_path) for match in kept_matches)),
            copies=[
                copy.model_copy(update={"path": mask_path(copy.path), "note": mask_path(copy.note)})
                for copy in copies
            ],
            quarantine=quarantine_path,
            searched=describe_targets(targets),
            working_directory=mask_path(str(Path.cwd())),
            file_digests={
                mask_path(str(match.entry.path)): match.entry.sha256
                for match in matches
                if match.identity == "target"
                and match.entry.sha256
                and match.chunk is not match.entry.name_chunk
            },
        )
        staging.close()  # Publishes the copy before the result that refers to it.
        if config.out is not None:
            result.write(Path(config.out), private=config.show_secrets)
    return result


def _validate_paths(roots: Sequence[Path], output_paths: dict[str, Path]) -> None:
    if not roots:
        raise UnknowError("Specify a file or directory to scan.")
    for root in roots:
        if root.resolve() in output_paths.values():
            raise UnknowError(f"{root}: is a scan input, so it cannot also be an output path.")
    if "export" in output_paths:
        validate_export_path(output_paths["export"])
    if copy_directory := output_paths.get("redact_to"):
        if any(
            path.is_relative_to(copy_directory) for name, path in output_paths.items() if name != "redact_to"
        ):
            raise UnknowError(
                "The report and the export name the targets, so they cannot be inside --redact-to."
            )
        name, count = Counter(map(get_root_name, roots)).most_common(1)[0]
        if count > 1:
            raise UnknowError(f"Two paths are named {name}, so their copies would collide. Scan each alone.")
        absolute_roots = {root.absolute() for root in roots}
        for root in roots:
            if ".." not in root.parts and not absolute_roots.isdisjoint(root.absolute().parents):
                raise UnknowError(f"{root}: is inside another path that is copied. Specify only one of them.")


def _validate_export_overwrite(path: Path, targets: Sequence[Target], matches: Sequence[ChunkMatch]) -> None:
    """Raise UnknowError if path is a previous export with identifiers that this scan cannot restore."""
    if not path.exists():
        return
    matched_names = {normalize_text(match.target) for match in matches if match.identity == "target"}
    searched = {normalize_text(target.name): target for target in describe_targets(targets)}
    for exported_target in describe_targets(read_targets(path)):
        name = normalize_text(exported_target.name)
        if name not in matched_names and not (name in searched and searched[name].covers(exported_target)):
            raise UnknowError(
                f"{path}: replacing it would lose its identifiers for {exported_target.name}. "
                "Pass it with --targets too, or choose another file."
            )


def _build_findings(match: ChunkMatch, mask_path: Callable[[str], str]) -> Iterator[Finding]:
    decodings_by_kind = {
        hit.kind: hit.method for hit in sorted(match.hits, key=lambda hit: -len(hit.method))
    } or {"context": ""}
    for kind in sorted(decodings_by_kind):
        yield Finding(
            path=mask_path(str(match.entry.path)),
            location=mask_path(match.chunk.location),
            target=match.target,
            kind=kind,
            how=decodings_by_kind[kind],
            certain=match.identity != "uncertain",
            reason=match.reason,
        )


def _summarize_kept(matches: Sequence[ChunkMatch]) -> str:
    location_count = len({match.chunk for match in matches})
    return f" Kept {format_count(location_count, 'uncertain record')} after review." if matches else ""


def _summarize_copies(copies: Sequence[CopyResult], quarantine_path: str) -> str:
    unverified_count = sum(copy.outcome == "unverified" for copy in copies)
    uncertain_count = sum(copy.uncertain for copy in copies if copy.outcome not in ("dropped", "refused"))
    parts = [
        format_count(count, noun)
        for count, noun in ((uncertain_count, "uncertain record"), (unverified_count, "unverified file"))
        if count
    ]
    summary = f" The copy still contains {', '.join(parts)}." if parts else ""
    if quarantine_path:
        summary += f" Files that need a manual review are in {quarantine_path}."
    return summary


def _summarize_findings(findings: Sequence[Finding], unread: Sequence[UnreadPath], file_count: int) -> str:
    unread_summary = f"{format_count(len({item.path for item in unread}), 'path')} could not be read in full"
    if not findings:
        return (
            f"No target was found, but {unread_summary}."
            if unread
            else f"No matches in {format_count(file_count, 'file')}."
        )
    locations = {(finding.path, finding.location) for finding in findings}
    target_count = len({finding.target for finding in findings})
    path_count = len({path for path, _ in locations})
    findings_summary = (
        f"Found {format_count(target_count, 'target')} in {format_count(len(locations), 'location')}, "
        f"under {format_count(path_count, 'path')}"
    )
    return f"{findings_summary}; {unread_summary}." if unread else f"{findings_summary}."
