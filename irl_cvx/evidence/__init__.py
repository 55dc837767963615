"""What was seen of an expert, and what each kind of it says about a reward."""

from irl_cvx.evidence import kinds as kinds  # each kind registers itself with Expert
from irl_cvx.evidence.expert import Expert as Expert
