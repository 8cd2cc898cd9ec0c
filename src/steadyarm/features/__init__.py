"""From a context to the feature vector that a policy sees.

- `contexts` validates a context and flattens it.
- `encoder` assigns an index to each number and category, and writes a raw vector.
- `columns` does the same for a whole table.
- `scaler` standardizes and clips the raw vector's numbers, in compiled code.
"""

from steadyarm.features.contexts import Context, check_context, flatten_context
from steadyarm.features.encoder import FeatureEncoder
from steadyarm.features.scaler import FeatureScaler

__all__ = ["Context", "FeatureEncoder", "FeatureScaler", "check_context", "flatten_context"]
