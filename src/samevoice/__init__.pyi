from .backend.calibration import Calibration as Calibration
from .backend.model import Backend as Backend
from .errors import InputError as InputError
from .metrics.summary import Metrics as Metrics
from .metrics.summary import evaluate as evaluate
from .parallel import workers as workers
