"""Search by global descriptor: a region of the query retrieves examples, each with an affine pose."""

from itertools import takewhile
from typing import NamedTuple

from service.numeric.types import Array
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.retrieval.example_index import ClassEntry, ClassFilter, ExampleIndex
from service.recognition.robust.retrieval.rotation import RotationCandidate
from service.recognition.robust.verification.result import CONFIDENT_LOGIT, VerificationResult

SHORTLIST_LENGTH, NOISY_SHORTLIST_LENGTH = 24, 400
MIN_CORRELATION, MIN_NOISY_CORRELATION = 0.62, 0.4
MAX_CORRELATION_DEFICIT = 0.14  # from the best candidate's
CORRELATION_MARGIN = 0.04  # within which other classes are verified after a match
MIRROR_MARGIN = 0.03  # by which a mirrored candidate must lead to be verified first
MIN_UNCONTESTED_CORRELATION, UNCONTESTED_MARGIN = 0.88, 0.07
MIN_PROMISING_MATCH = 0.3  # the matched fraction of a result that justifies further attempts
MIN_FAMILY_MATCH = 0.7
MAX_FAILED_CANDIDATES, MAX_ATTEMPTS, MAX_ATTEMPTS_PER_CLASS = 2, 6, 3


class Retrieval(NamedTuple):
    descriptor: Array
    candidates: list[RotationCandidate]


class SearchResult(NamedTuple):
    verifications: list[VerificationResult]
    retrievals: list[Retrieval]


def run_global_search(
    verifier: Verifier,
    descriptor: Array,
    allowed: ClassFilter | None,
    *,
    is_noisy: bool = False,
    is_wide: bool = False,
) -> SearchResult:
    """`is_wide` lengthens the shortlist: noise moves a faint image's subspace further than its harmonics."""
    length = NOISY_SHORTLIST_LENGTH if is_wide else SHORTLIST_LENGTH
    candidates = [] if descriptor["is_blank"] else verifier.index.shortlist(descriptor, length, allowed)
    retrieval = Retrieval(descriptor, candidates)
    return SearchResult(
        verify_candidates(verifier, retrieval, MIN_NOISY_CORRELATION if is_noisy else MIN_CORRELATION),
        [retrieval],
    )


def is_uncontested(index: ExampleIndex, retrieval: Retrieval) -> bool:
    """Return whether one class, in one rotation, is too far ahead to have a near-duplicate."""
    if (
        not retrieval.candidates
        or (best := retrieval.candidates[0]).correlation < MIN_UNCONTESTED_CORRELATION
    ):
        return False
    entry, threshold = index.get_class(best.row), best.correlation - UNCONTESTED_MARGIN
    close = takewhile(lambda each: each.correlation > threshold, retrieval.candidates[1:])
    return all(
        each.mirrored or (each.row != best.row and index.get_class(each.row) is entry) for each in close
    )


def verify_candidates(
    verifier: Verifier, retrieval: Retrieval, min_correlation: float
) -> list[VerificationResult]:
    results: list[VerificationResult] = []
    if not retrieval.candidates:
        return results
    threshold = max(min_correlation, retrieval.candidates[0].correlation - MAX_CORRELATION_DEFICIT)
    attempts: list[ClassEntry] = []
    matches: dict[ClassEntry, RotationCandidate] = {}
    failure_count = 0
    for candidate in sorted(
        retrieval.candidates, key=lambda each: MIRROR_MARGIN * each.mirrored - each.correlation
    ):
        if failure_count >= MAX_FAILED_CANDIDATES or len(attempts) >= MAX_ATTEMPTS:
            break
        entry = verifier.index.get_class(candidate.row)
        if candidate.correlation < threshold or attempts.count(entry) >= MAX_ATTEMPTS_PER_CLASS:
            continue
        # After a match, a class is tried again only as it is, or as a mirror image that correlates better.
        if (match := matches.get(entry)) and (
            candidate.mirrored == match.mirrored
            or candidate.correlation < match.correlation * candidate.mirrored
        ):
            continue
        result = verifier.verify(verifier.index.build_hypothesis(retrieval.descriptor, candidate))
        if result in results:
            continue
        attempts.append(entry)
        failure_count += result is None or (
            result.matched_fraction < MIN_PROMISING_MATCH and result.logit < 0
        )
        if result:
            results.append(result)
            if result.matched_fraction > MIN_FAMILY_MATCH and verifier.catalogue.families.is_large(
                result.row
            ):
                break  # the family's own index ranks its members better
        if result and result.logit > CONFIDENT_LOGIT:
            matches[entry] = candidate
            if not candidate.mirrored:
                threshold = max(threshold, candidate.correlation - CORRELATION_MARGIN)
    return results
