from . import plots as plots
from . import reports as reports
from .eeg.convert import to_mne as to_mne
from .errors import InputError as InputError
from .errors import NotFittedError as NotFittedError
from .files.models import load as load
from .files.models import save as save
from .forecast.forecaster import Forecaster as Forecaster
from .ica.base import LinearICA as LinearICA
from .ica.fastica import FastICA as FastICA
from .ica.highpass import HighPass as HighPass
from .ica.lmica import LMICA as LMICA
from .ica.measures import amari_distance as amari_distance
from .ica.natural_gradient import NaturalGradientICA as NaturalGradientICA
from .ica.natural_gradient import natural_gradient_step as natural_gradient_step
from .ica.removal import without as without
from .ica.rotation import RotationLayer as RotationLayer
from .ica.stability import stability as stability
from .ica.whitening import Whitening as Whitening
from .learner import Learner as Learner
from .pipeline import Pipeline as Pipeline
from .selection.artmap import FuzzyARTMAP as FuzzyARTMAP
from .selection.selector import FeatureSelector as FeatureSelector
from .som.recurrent import RecurrentSOM as RecurrentSOM
from .som.recurrent import TemporalKohonenMap as TemporalKohonenMap
from .som.recursive import RecursiveSOM as RecursiveSOM
from .som.som import SOM as SOM
from .som.stack import SOMStack as SOMStack
from .som.temporal import temporal_quantization_error as temporal_quantization_error
from .tables.map import TableMap as TableMap
from .tables.preparer import TablePreparer as TablePreparer
from .text.categorizer import TextCategorizer as TextCategorizer
from .training.fit import fit as fit
from .training.module import Training as Training
from .vision.clusterer import ImageClusterer as ImageClusterer

__version__: str
MODULES: list[str]
