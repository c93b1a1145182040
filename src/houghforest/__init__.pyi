from .data import Dataset as Dataset
from .data import Detections as Detections
from .data import PixelSize as PixelSize
from .errors import InputError as InputError
from .errors import InputWarning as InputWarning
from .models.evaluation import Evaluation as Evaluation
from .models.evaluation import evaluate as evaluate
from .report.html import html_report as html_report
