"""Search by local features, for occluded objects, several objects and cluttered backgrounds."""

from collections.abc import Sequence

from service.numeric.geometry import compute_fraction_inside, transform_points
from service.numeric.types import Floats
from service.recognition.robust.local_matching.matcher import Proposal
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.registration.pose import PoseHypothesis
from service.recognition.robust.verification.result import CONFIDENT_LOGIT, VerificationResult

MIN_RELATIVE_SUPPORT = 0.5  # of a match's, for another class's proposal on its area to be verified
MIN_SCENE_SUPPORT, MAX_SCENE_MATCH = 25.0, 0.2
MIN_COVERED_FRACTION = 0.6  # of a proposal's points
SHARED_MATCH_OFFSET = 1.3  # bounds the penalty on a proposal whose matches many classes share


def verify_proposals(
    verifier: Verifier, proposals: Sequence[Proposal], accepted_hulls: Sequence[Floats], max_failures: int
) -> list[VerificationResult]:
    """Verify the proposals that lie outside `accepted_hulls`, until `max_failures` have not matched.

    They are ordered by `support`, penalised by `ambiguous_match_fraction`.
    """
    results = []
    matches: list[tuple[VerificationResult, float]] = []
    for proposal in sorted(
        proposals, key=lambda each: -each.support * (SHARED_MATCH_OFFSET - each.ambiguous_match_fraction) ** 2
    ):
        points, entry = (
            transform_points(proposal.transform, proposal.points),
            verifier.index.get_class(proposal.example),
        )
        hulls = [
            match.matched_hull
            for match, support in matches
            if proposal.support < MIN_RELATIVE_SUPPORT * support
            or verifier.index.get_class(match.row) is entry
        ]
        if any(
            compute_fraction_inside(points, hull) > MIN_COVERED_FRACTION for hull in (*accepted_hulls, *hulls)
        ):
            continue
        if result := verifier.verify(
            PoseHypothesis(
                proposal.example,
                proposal.transform,
                is_partial=True,
                support=proposal.support * (1 - proposal.ambiguous_match_fraction),
            )
        ):
            results.append(result)
        if result and result.logit > CONFIDENT_LOGIT:
            matches.append((result, proposal.support))
        elif proposal.support > MIN_SCENE_SUPPORT and (
            result is None or result.matched_fraction < MAX_SCENE_MATCH
        ):
            continue  # many features match and the subject does not: an example's background
        elif not (max_failures := max_failures - 1):
            break
    return results
