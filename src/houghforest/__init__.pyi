from .data import Dataset as Dataset
from .data import Detections as Detections
from .errors import InputError as InputError
from .errors import InputWarning as InputWarning
